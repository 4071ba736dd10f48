"""The leader's loop: it reads a batch, applies it, and commits its effects in one transaction."""

import math
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from trustream.errors import TrustreamError
from trustream.ingest.batch import Decoded, Fault, encode_predictions
from trustream.kafka.admin import Admin, TopicLayout, distance
from trustream.kafka.cluster import Offsets
from trustream.kafka.election import Election
from trustream.kafka.errors import BrokerError
from trustream.kafka.journal import Step
from trustream.kafka.producer import Records, TransactionalProducer
from trustream.kafka.reader import Polled, Reader
from trustream.observe.metrics import LearnerMetrics
from trustream.service import inputs
from trustream.service.health import CHECK_SECONDS, Every, Health
from trustream.service.inputs import input_ends
from trustream.service.learner.checkpointer import Checkpointer
from trustream.service.learner.send_times import SendTimes
from trustream.service.replica import CommittedModel, Replica, checksum
from trustream.settings.mapping import Source
from trustream.threads import beside

BATCH_SECONDS = 0.025
"""From one read to the next, at least. More transactions would only keep the brokers busier."""
LAG_COMMIT_SECONDS = 0.25
"""How often the group's offsets move while input flows."""


class Lag(NamedTuple):
    read: Offsets
    asked: float
    ends: Offsets
    blocked: int


@dataclass(frozen=True)
class LeaderLoop:
    admin: Admin
    producer: TransactionalProducer
    replica: Replica
    checkpointer: Checkpointer
    metrics: LearnerMetrics
    sources: Sequence[Source]
    send_times: SendTimes = field(default_factory=SendTimes)

    def serve(
        self, model: CommittedModel, layout: TopicLayout, election: Election, health: Health
    ) -> None:
        """Learn until another process leads, or the topics are no longer as in `layout`."""
        check, pace, lag_commit = (
            Every(CHECK_SECONDS),
            Every(BATCH_SECONDS),
            Every(LAG_COMMIT_SECONDS),
        )
        last_lag_commit: Offsets | None = None
        lag: Future[Lag | None] | None = None
        with closing(Reader(self.admin.cluster, model.cursor.inputs)) as reader:
            self.metrics.leader.set(1)
            health.ready = True
            while election.is_won():
                health.heartbeat()
                if lag and lag.done():
                    self._report_lag(lag.result())
                    lag = None
                pace.wait()
                polled = reader.read()
                committed = model.cursor.inputs
                moved, checking = reader.offsets != committed, check.is_due()
                # The group's offsets are not retried, so each check commits them again.
                if checking or (
                    committed != last_lag_commit and (not moved or lag_commit.is_due())
                ):
                    reader.commit_for_lag_tools(last_lag_commit := committed)
                snapshotting = self.checkpointer.is_due(model)
                if not (moved or checking or snapshotting):
                    continue
                # A reader does not notice that its topic was recreated, and goes on in the new one.
                present_layout = self.admin.ask_layout(list(layout.ids))
                # Even an empty step gives the snapshot a number of its own.
                decoded = inputs.decode(polled, self.sources) if moved or snapshotting else None
                if present_layout() != layout:
                    return
                if moved:
                    self.checkpointer.note_change()
                if decoded is not None:
                    self._learn(model, polled, decoded, reader.offsets)
                if snapshotting:
                    self.checkpointer.start(model)
                if checking:
                    # In a thread, because it waits for the leader of every input partition.
                    lag = lag or beside(partial(_measure_lag, self.admin, reader.offsets))
                    self._report()

    def _learn(
        self, model: CommittedModel, polled: Polled, decoded: Decoded, reached: Offsets
    ) -> None:
        """Apply one batch and publish all of its effects, or none."""
        cluster, (batch, invalid, skipped) = self.admin.cluster, decoded
        batch = self.send_times.bound(batch, polled.times)
        # The engine is about to be ahead of the journal, so the replica lets go of it until the
        # commit. After a failure in between, it loads the model again.
        self.replica.discard()
        predictions, refused = model.engine.apply(batch)
        _check_finite(predictions)
        faults = sorted(invalid + refused)
        keys, letters = predictions["src"].to_list(), inputs.dead_letters(polled, faults)
        outputs = [
            Records(cluster.predictions, keys, encode_predictions(predictions)),
            Records(cluster.dead_letters, [None] * len(letters), letters),
        ]
        cursor = model.cursor.next(inputs=reached)
        step = Step.of(cursor, batch, checksum(predictions))
        model.advance(cursor, self.producer.commit(outputs, step))
        self.replica.model = model
        if step.forgotten:
            self.checkpointer.note_forget(model)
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

    def _report_lag(self, lag: Lag | None) -> None:
        self.metrics.lag.set(distance(lag.read, lag.ends) if lag else math.nan)
        self.metrics.blocked.set(lag.blocked if lag else math.nan)
        if lag:
            self.send_times.note_ends(lag.read, lag.ends, lag.asked)

    def _report(self) -> None:
        self.metrics.journal_lag.set(0)
        self.metrics.show_quality()
        self.replica.show_size()


def _measure_lag(admin: Admin, read: Offsets) -> Lag | None:
    """Ask where the input ends. Return None while a partition's leader does not answer."""
    with suppress(BrokerError):
        return Lag(read, time.time(), *input_ends(admin))
    return None


def _check_finite(predictions: pl.DataFrame) -> None:
    if not all(
        np.isfinite(predictions[name].to_numpy()).all() for name in ("p_trust", "threshold")
    ):
        raise TrustreamError(
            "the model gave a score that is not a number, so its batch was not committed."
            " Restart to go on from the last commit. If it happens again, lower signs.rate."
        )
