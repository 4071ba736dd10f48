"""The learner: it follows the journal until it is elected, and then writes it."""

import logging
import time
from contextlib import closing

import numpy as np
from msgspec.structs import replace

from trustream.codec.json_events import decode_events
from trustream.codec.results import encode_predictions
from trustream.engine.engine import SEMANTICS
from trustream.errors import TrustreamError
from trustream.kafka.admin import Admin, Layout, distance
from trustream.kafka.cluster import Cluster, process_name
from trustream.kafka.election import Election
from trustream.kafka.journal import Claim, Epoch, Step
from trustream.kafka.outbox import Outbox
from trustream.kafka.reader import Polled, Reader
from trustream.kafka.sending import Records
from trustream.kafka.topics import ensure_topics
from trustream.observe.metrics import LearnerMetrics
from trustream.observe.quality import Quality
from trustream.service import inputs
from trustream.service.archive import Archive
from trustream.service.genesis import begin_history, check_import, first_engine
from trustream.service.history import check_journal
from trustream.service.plan import Plan, shelf_of
from trustream.service.pulse import CHECK_SECONDS, Every, Pulse
from trustream.service.replica import Committed, Replica, checksum, with_settings

REHEARSAL = [b'{"type":"trust","src":"\\u0000a","dst":"\\u0000b"}']

logger = logging.getLogger(__name__)


class Learner:
    def __init__(self, plan: Plan, pulse: Pulse) -> None:
        self.metrics = LearnerMetrics()
        self._plan, self._pulse = plan, pulse
        self._config = plan.settings().service
        self._cluster = Cluster.of(self._config)
        self._admin = Admin(self._cluster)
        self._replica = Replica(
            self._admin, shelf_of(self._config, "snapshot"), self.metrics, pulse
        )
        self._archive = Archive(self._admin, self._config, self.metrics)
        self._quality = Quality()
        self._wrote_last = False

    def run(self) -> None:
        self._pulse.persist(self._stand_for_office)
        # The office is vacant by now, so nobody waits for this.
        if self._wrote_last and self._replica.model:
            self._archive.finish(self._replica.model)

    def _stand_for_office(self) -> None:
        """After any failure we resign, because a standby is warm and we may have to reload."""
        self._wrote_last = False
        ensure_topics(self._admin, self._config.partitions)
        self._replica.catch_up()
        self._rehearse()
        with closing(Election(self._cluster, "learner", self._config.session_timeout)) as election:
            with closing(self._replica.follow()) as progress:
                next(_ for _ in progress if election.is_won())
            outputs = [self._cluster.journal, self._cluster.predictions, self._cluster.dead_letters]
            try:
                with closing(Outbox(self._cluster, "learner", outputs)) as outbox:
                    while election.is_won():
                        self._lead(election, outbox, *self._take_over(outbox))
            finally:
                self.metrics.stand_by()

    def _rehearse(self) -> None:
        """Find bad settings, and compile, while no input is waiting for us."""
        if model := self._replica.model:
            check_import(self._plan, model.stamp)
            settings = self._plan.settings(model.engine.settings.of_models())
            engine = with_settings(model.engine.copy(), settings)
        else:
            engine, _ = first_engine(self._plan)
        Quality().update(engine.apply(decode_events(REHEARSAL, [0]).batch).predictions)

    def _take_over(self, outbox: Outbox) -> tuple[Committed, Layout]:
        """Earlier leaders are fenced. Apply all that they committed, and open an epoch."""
        claimed = outbox.commit(entry=Claim(process_name()))
        self._replica.catch_up(claimed)
        layout, plan = self._layout(), self._plan
        model = self._replica.model or begin_history(plan, self._admin, layout, claimed)
        check_journal(model.stamp.cursor, self._cluster.journal, layout)
        offsets = inputs.resume_at(self._admin, model.stamp.cursor, layout, plan.skip_lost_input)
        cursor = model.stamp.cursor.next(topic_ids=layout.ids, inputs=offsets)
        engine = with_settings(model.engine, plan.settings(model.engine.settings.of_models()))
        offset = outbox.commit(entry=Epoch(cursor, engine.settings.of_models(), SEMANTICS))
        model = Committed(engine, replace(model.stamp, cursor=cursor, semantics=SEMANTICS), offset)
        self._replica.model, self._wrote_last = model, True
        if self._archive.is_idle():
            self._archive.start(model)
        self._archive.note_change()
        logger.info("Leading, from prediction %d.", engine.counts.predictions)
        return model, layout

    def _lead(self, election: Election, outbox: Outbox, model: Committed, layout: Layout) -> None:
        """Returns when the office is lost, or the topics are no longer as in `layout`."""
        check = Every(CHECK_SECONDS)
        with closing(Reader(self._cluster, model.stamp.cursor.inputs)) as reader:
            self.metrics.leader.set(1)
            self._pulse.ready = True
            while election.is_won():
                self._pulse.beat()
                polled = reader.read()
                moved, checking = reader.offsets != model.stamp.cursor.inputs, check.is_due()
                # A reader does not notice that its topic was recreated, and goes on in the new one.
                if (moved or checking) and self._layout() != layout:
                    return
                if moved:
                    self._archive.note_change()
                snapshotting = self._archive.is_due()
                # Even an empty step gives the snapshot a number of its own.
                if moved or snapshotting:
                    self._learn(model, polled, reader, outbox)
                if snapshotting:
                    self._archive.start(model)
                if checking:
                    self._report(reader)

    def _learn(self, model: Committed, polled: Polled, reader: Reader, outbox: Outbox) -> None:
        """Apply one batch and publish all of its effects, or none."""
        batch, faults, _ = inputs.decode(polled)
        # The engine is about to be ahead of the journal. Unless we get to the end, it is reloaded.
        self._replica.discard()
        predictions, refused = model.engine.apply(batch)
        if not np.isfinite(predictions["p_trust"].to_numpy()).all():
            raise TrustreamError(
                "the model gave a score that is not a number, so its batch was not committed."
                " Restart to go on from the last commit. If it happens again, lower signs.rate."
            )
        faults = sorted(faults + refused)
        cursor = model.stamp.cursor.next(inputs=reader.offsets)
        letters = inputs.dead_letters(polled, faults)
        outputs = [
            Records(
                self._cluster.predictions,
                predictions["src"].to_list(),
                encode_predictions(predictions),
            ),
            Records(self._cluster.dead_letters, [None] * len(letters), letters),
        ]
        model.offset = outbox.commit(outputs, Step.of(cursor, batch, checksum(predictions)), reader)
        model.stamp = replace(model.stamp, cursor=cursor)
        self._replica.model = model

        self.metrics.latency.observe(time.time() - polled.times)
        applied = ~np.isin(batch["place"].to_numpy(), [fault.place for fault in refused])
        self.metrics.count_events(batch["kind"].to_numpy()[applied])
        for fault in faults:
            self.metrics.dead_letters.labels(fault.reason).inc()
        self._quality.update(predictions)

    def _report(self, reader: Reader) -> None:
        topics = self._cluster.inputs
        ends = self._admin.ends(topics)
        self.metrics.lag.set(distance(reader.offsets, ends))
        self.metrics.blocked.set(distance(ends, self._admin.ends(topics, committed=False)))
        self.metrics.journal_lag.set(0)
        self.metrics.show_quality(self._quality)
        self._replica.show_size()

    def _layout(self) -> Layout:
        return self._admin.layout([*self._cluster.inputs, self._cluster.journal])
