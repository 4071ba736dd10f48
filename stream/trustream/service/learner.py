"""The learner: it follows the journal until it is elected, and then writes it."""

import logging
import threading
import time
from contextlib import closing, suppress

from msgspec.structs import replace

from trustream.codec.json_events import decode_events
from trustream.engine.engine import SEMANTICS
from trustream.errors import TrustreamError
from trustream.kafka.admin import Admin, Layout
from trustream.kafka.cluster import Cluster, process_name
from trustream.kafka.election import Election
from trustream.kafka.journal import Claim, Epoch
from trustream.kafka.outbox import Outbox
from trustream.kafka.topics import ensure_topics, unsafe_topics
from trustream.observe.metrics import LearnerMetrics
from trustream.service import inputs, offsets
from trustream.service.archive import Archive
from trustream.service.genesis import begin_history, check_import, first_engine
from trustream.service.history import check_journal
from trustream.service.plan import Plan, shelf_of
from trustream.service.pulse import Pulse
from trustream.service.replica import Committed, Replica, with_settings
from trustream.service.term import Term

REHEARSAL = [b'{"type":"trust","src":"\\u0000a","dst":"\\u0000b"}']
TOPIC_CHECK_SECONDS = 10

logger = logging.getLogger(__name__)


class Learner:
    def __init__(self, plan: Plan, pulse: Pulse) -> None:
        self.metrics = LearnerMetrics()
        self._plan, self._pulse = plan, pulse
        self._config = plan.settings().service
        inputs.check_sources(plan.settings())
        self._sources = plan.settings().sources
        self._cluster = Cluster.of(plan.settings())
        self._admin = Admin(self._cluster)
        self._replica = Replica(
            self._admin, shelf_of(self._config, "snapshot"), self.metrics, pulse
        )
        self._archive = Archive(self._admin, self._config, self.metrics)
        self._wrote_last = False

    def run(self) -> None:
        threading.Thread(target=self._watch_topics, name="topics", daemon=True).start()
        self._pulse.persist(self._stand_for_office)
        # The office is vacant by now, so nobody waits for this.
        if self._wrote_last and self._replica.model:
            self._archive.finish(self._replica.model)

    def _watch_topics(self) -> None:
        """Count the topics whose settings void the guarantees, and warn of each once."""
        warned: dict[str, str] = {}
        while True:
            # While it is not ready, the role's own loop says what is wrong with Kafka.
            while self._pulse.trouble:
                time.sleep(0.1)
            with suppress(TrustreamError):
                unsafe = unsafe_topics(self._admin)
                for topic in unsafe.keys() - warned.keys():
                    logger.warning("%s", unsafe[topic])
                self.metrics.unsafe_topics.set(len(warned := unsafe))
            time.sleep(TOPIC_CHECK_SECONDS)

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
                    term = Term(
                        self._admin,
                        outbox,
                        self._replica,
                        self._archive,
                        self.metrics,
                        self._sources,
                    )
                    while election.is_won():
                        term.serve(*self._take_over(outbox), election, self._pulse)
            finally:
                self.metrics.stand_by()

    def _rehearse(self) -> None:
        """Find bad settings, and compile, while no input is waiting for us."""
        if model := self._replica.model:
            check_import(self._plan, model.stamp)
            settings = self._plan.settings(model.engine.settings.of_models())
            engine = with_settings(model.engine.copy(), settings)
        else:
            engine, *_ = first_engine(self._plan)
        engine.apply(decode_events(REHEARSAL, [0]).batch)

    def _take_over(self, outbox: Outbox) -> tuple[Committed, Layout]:
        """Earlier leaders are fenced. Apply all that they committed, and open an epoch."""
        claimed = outbox.commit(entry=Claim(process_name()))
        self._replica.catch_up(claimed)
        self._replica.upgrade(claimed)
        layout = self._admin.layout([*self._cluster.inputs, self._cluster.journal])
        plan = self._plan
        model = self._replica.model or begin_history(plan, self._admin, layout, claimed)
        check_import(plan, model.stamp)
        check_journal(model.stamp.cursor, self._cluster.journal, layout)
        cursor = offsets.resume(self._admin, model.stamp.cursor, layout, plan.skip_lost_input)
        engine = with_settings(model.engine, plan.settings(model.engine.settings.of_models()))
        offset = outbox.commit(entry=Epoch(cursor, engine.settings.of_models(), SEMANTICS))
        model = Committed(engine, replace(model.stamp, cursor=cursor), offset)
        self._replica.model, self._wrote_last = model, True
        self._archive.note_takeover(model)
        if self._archive.is_idle():
            self._archive.start(model)
        self._archive.note_change()
        logger.info("Leading, from prediction %d.", engine.counts.predictions)
        return model, layout
