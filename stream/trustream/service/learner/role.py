"""The learner role: it follows the journal as a standby until it is elected, and then leads."""

import logging
import threading
import time
from contextlib import closing, suppress

from trustream.engine.engine import SEMANTICS
from trustream.errors import TrustreamError
from trustream.ingest.json_events import decode_events
from trustream.kafka.admin import Admin, TopicLayout
from trustream.kafka.cluster import Cluster, process_name
from trustream.kafka.election import Election
from trustream.kafka.journal import Claim, Epoch
from trustream.kafka.producer import TransactionalProducer
from trustream.kafka.topics import ensure_topics, unsafe_topics
from trustream.observe.metrics import LearnerMetrics
from trustream.service import inputs
from trustream.service.health import Health
from trustream.service.history import check_journal
from trustream.service.learner.bootstrap import begin_history, check_import, first_engine
from trustream.service.learner.checkpointer import Checkpointer
from trustream.service.learner.leader import LeaderLoop
from trustream.service.options import RunOptions, store_of
from trustream.service.replica import CommittedModel, Replica, with_settings

WARM_UP_EVENT = [b'{"type":"trust","src":"\\u0000a","dst":"\\u0000b"}']
TOPIC_CHECK_SECONDS = 10

logger = logging.getLogger(__name__)


class Learner:
    def __init__(self, options: RunOptions, health: Health) -> None:
        self.metrics = LearnerMetrics()
        self._options, self._health = options, health
        self._config = options.settings().service
        inputs.check_sources(options.settings())
        self._sources = options.settings().sources
        self._cluster = Cluster.of(options.settings())
        self._admin = Admin(self._cluster)
        self._replica = Replica(
            self._admin, store_of(self._config, "snapshot"), self.metrics, health
        )
        self._checkpointer = Checkpointer(self._admin, self._config, self.metrics)
        self._wrote_last = False

    def run(self) -> None:
        threading.Thread(target=self._watch_topics, name="topics", daemon=True).start()
        self._health.run_with_retries(self._stand_by_then_lead)
        # We have left the group by now, so no standby waits for this.
        if self._wrote_last and self._replica.model:
            self._checkpointer.finish(self._replica.model)

    def _watch_topics(self) -> None:
        """Count the topics whose settings void the guarantees, and warn of each once."""
        warned: dict[str, str] = {}
        while True:
            # While it is not ready, the role's own loop says what is wrong with Kafka.
            while self._health.trouble:
                time.sleep(0.1)
            with suppress(TrustreamError):
                unsafe = unsafe_topics(self._admin)
                for topic in unsafe.keys() - warned.keys():
                    logger.warning("%s", unsafe[topic])
                self.metrics.unsafe_topics.set(len(warned := unsafe))
            time.sleep(TOPIC_CHECK_SECONDS)

    def _stand_by_then_lead(self) -> None:
        """Catch up, stand by, and lead once elected.

        Any failure leaves the group, because a standby is warm and we may have to reload.
        """
        self._wrote_last = False
        ensure_topics(self._admin, self._config.partitions)
        self._replica.catch_up()
        self._warm_up()
        with closing(Election(self._cluster, "learner", self._config.session_timeout)) as election:
            with closing(self._replica.follow()) as progress:
                next(_ for _ in progress if election.is_won())
            outputs = [self._cluster.journal, self._cluster.predictions, self._cluster.dead_letters]
            try:
                with closing(TransactionalProducer(self._cluster, "learner", outputs)) as producer:
                    leader = LeaderLoop(
                        self._admin,
                        producer,
                        self._replica,
                        self._checkpointer,
                        self.metrics,
                        self._sources,
                    )
                    while election.is_won():
                        leader.serve(*self._take_over(producer), election, self._health)
            finally:
                self.metrics.stand_by()

    def _warm_up(self) -> None:
        """Check the settings and compile the kernels, while no input is waiting for us."""
        if model := self._replica.model:
            check_import(self._options, model.position)
            settings = self._options.settings(model.engine.settings.of_models())
            engine = with_settings(model.engine.copy(), settings)
        else:
            engine, *_ = first_engine(self._options)
        engine.apply(decode_events(WARM_UP_EVENT, [0]).batch)

    def _take_over(self, producer: TransactionalProducer) -> tuple[CommittedModel, TopicLayout]:
        """Apply all that earlier leaders committed, who are fenced by now, and open an epoch."""
        claimed = producer.commit(entry=Claim(process_name()))
        self._replica.catch_up(claimed)
        self._replica.upgrade(claimed)
        layout = self._admin.layout([*self._cluster.inputs, self._cluster.journal])
        options = self._options
        model = self._replica.model or begin_history(options, self._admin, layout, claimed)
        check_import(options, model.position)
        check_journal(model.cursor, self._cluster.journal, layout)
        cursor = inputs.resume(self._admin, model.cursor, layout, options.skip_lost_input)
        engine = with_settings(model.engine, options.settings(model.engine.settings.of_models()))
        offset = producer.commit(entry=Epoch(cursor, engine.settings.of_models(), SEMANTICS))
        model.engine = engine
        model.advance(cursor, offset)
        self._replica.model, self._wrote_last = model, True
        self._checkpointer.note_takeover(model)
        if self._checkpointer.is_idle():
            self._checkpointer.start(model)
        self._checkpointer.note_change()
        logger.info("Leading, from prediction %d.", engine.counts.predictions)
        return model, layout
