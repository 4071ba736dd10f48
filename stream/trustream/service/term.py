"""A leader's time in office: batch after batch, each one committed whole."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from msgspec.structs import replace

from trustream.codec.batch import Decoded, Fault
from trustream.codec.results import encode_predictions
from trustream.errors import TrustreamError
from trustream.kafka.admin import Admin, Layout, distance
from trustream.kafka.election import Election
from trustream.kafka.journal import Step
from trustream.kafka.outbox import Outbox
from trustream.kafka.reader import Polled, Reader
from trustream.kafka.sending import Records
from trustream.observe.metrics import LearnerMetrics
from trustream.service import inputs
from trustream.service.archive import Archive
from trustream.service.group_offsets import GroupOffsets
from trustream.service.offsets import input_ends
from trustream.service.pulse import CHECK_SECONDS, Pulse
from trustream.service.replica import Committed, Replica, checksum
from trustream.service.send_times import SendTimes
from trustream.service.timer import Every
from trustream.settings.mapping import Source

BATCH_SECONDS = 0.025
"""From one read to the next, at least. More transactions would only keep the brokers busier."""


@dataclass(frozen=True)
class Term:
    admin: Admin
    outbox: Outbox
    replica: Replica
    archive: Archive
    metrics: LearnerMetrics
    sources: Sequence[Source]
    send_times: SendTimes = field(default_factory=SendTimes)

    def serve(self, model: Committed, layout: Layout, election: Election, pulse: Pulse) -> None:
        """Returns when the office is lost, or the topics are no longer as in `layout`."""
        check, pace, group = Every(CHECK_SECONDS), Every(BATCH_SECONDS), GroupOffsets()
        with closing(Reader(self.admin.cluster, model.stamp.cursor.inputs)) as reader:
            self.metrics.leader.set(1)
            pulse.ready = True
            while election.is_won():
                pulse.beat()
                pace.wait()
                polled = reader.read()
                moved, checking = reader.offsets != model.stamp.cursor.inputs, check.is_due()
                snapshotting = self.archive.is_due(model)
                show = group.are_due(reader.offsets, busy=moved)
                if not (moved or checking or snapshotting or show):
                    continue
                # A reader does not notice that its topic was recreated, and goes on in the new one.
                present_layout = self.admin.ask_layout(list(layout.ids))
                # Even an empty step gives the snapshot a number of its own.
                decoded = inputs.decode(polled, self.sources) if moved or snapshotting else None
                if present_layout() != layout:
                    return
                if moved:
                    self.archive.note_change()
                if decoded is not None:
                    self._learn(model, polled, decoded, reader, show=show)
                elif show:
                    self.outbox.commit(read=reader)
                if snapshotting:
                    self.archive.start(model)
                if checking:
                    self._report(reader)

    def _learn(
        self, model: Committed, polled: Polled, decoded: Decoded, reader: Reader, *, show: bool
    ) -> None:
        """Apply one batch and publish all of its effects, or none. `show` adds the offsets."""
        cluster, (batch, invalid, skipped) = self.admin.cluster, decoded
        batch = self.send_times.bound(batch, polled.times)
        # The engine is about to be ahead of the journal. Unless we get to the end, it is reloaded.
        self.replica.discard()
        predictions, refused = model.engine.apply(batch)
        _check_finite(predictions)
        faults = sorted(invalid + refused)
        keys, letters = predictions["src"].to_list(), inputs.dead_letters(polled, faults)
        outputs = [
            Records(cluster.predictions, keys, encode_predictions(predictions)),
            Records(cluster.dead_letters, [None] * len(letters), letters),
        ]
        cursor = model.stamp.cursor.next(inputs=reader.offsets)
        step = Step.of(cursor, batch, checksum(predictions))
        model.offset = self.outbox.commit(outputs, step, reader if show else None)
        model.stamp = replace(model.stamp, cursor=cursor)
        self.replica.model = model
        self.metrics.skipped.inc(skipped)
        self._count(polled, batch, predictions, faults)

    def _count(
        self, polled: Polled, batch: pl.DataFrame, predictions: pl.DataFrame, faults: list[Fault]
    ) -> None:
        self.metrics.latency.observe(time.time() - polled.times)
        refused = np.isin(batch["place"].to_numpy(), np.array([f.place for f in faults], np.uint64))
        self.metrics.count_events(batch["kind"].to_numpy()[~refused])
        for fault in faults:
            self.metrics.dead_letters.labels(fault.reason).inc()
        self.metrics.quality.update(predictions)

    def _report(self, reader: Reader) -> None:
        asked, (ends, blocked) = time.time(), input_ends(self.admin)
        self.send_times.note_ends(reader.offsets, ends, asked)
        self.metrics.lag.set(distance(reader.offsets, ends))
        self.metrics.blocked.set(blocked)
        self.metrics.journal_lag.set(0)
        self.metrics.show_quality()
        self.replica.show_size()


def _check_finite(predictions: pl.DataFrame) -> None:
    if not all(
        np.isfinite(predictions[name].to_numpy()).all() for name in ("p_trust", "threshold")
    ):
        raise TrustreamError(
            "the model gave a score that is not a number, so its batch was not committed."
            " Restart to go on from the last commit. If it happens again, lower signs.rate."
        )
