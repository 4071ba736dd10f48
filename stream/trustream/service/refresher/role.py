"""The refresher role: it trains on the newest snapshot, and publishes the profiles."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple

from trustream.compilation import use_cache
from trustream.engine.erasures import Erasures
from trustream.engine.state import GraphView
from trustream.kafka.admin import Admin
from trustream.kafka.cluster import Cluster
from trustream.kafka.election import Election
from trustream.kafka.errors import BrokerError
from trustream.kafka.journal import JournalReader
from trustream.kafka.producer import TransactionalProducer
from trustream.kafka.reader import IDLE_SECONDS
from trustream.kafka.topics import ensure_topics
from trustream.observe.metrics import RefreshMetrics, or_nan
from trustream.refresh import Refresh, fingerprint, refresh
from trustream.service.health import CHECK_SECONDS, RETRY_SECONDS, Every, Health, Stopped
from trustream.service.history import leader_settings, newest_snapshot
from trustream.service.options import RunOptions, store_of
from trustream.service.refresher.profile_writer import ProfileWriter, among
from trustream.service.refresher.store import RefreshStore
from trustream.service.refresher.trainings import Trainings
from trustream.settings import Settings
from trustream.snapshots.store import DamagedStateError

LIST_SECONDS = 5
"""How often the state folder is listed while a refresh is due and no snapshot is new."""

logger = logging.getLogger(__name__)


class RefreshInput(NamedTuple):
    """As much of a snapshot as a refresh needs."""

    number: int
    view: GraphView
    erasures: Erasures
    facts: dict[str, Any]


class Refresher:
    def __init__(self, options: RunOptions, health: Health) -> None:
        self.metrics = RefreshMetrics()
        self._associations, self._health = options.associations, health
        self._config = options.settings().service
        self._cluster = Cluster.of(options.settings())
        self._admin = Admin(self._cluster)
        self._snapshots = store_of(self._config, "snapshot")
        self._trainer = ThreadPoolExecutor(1, "refresh")
        self._last_training: Future[Refresh | None] = Future()

    def run(self) -> None:
        self._health.run_with_retries(self._stand_by_then_lead)

    def _stand_by_then_lead(self) -> None:
        cluster, check = self._cluster, Every(CHECK_SECONDS)
        ensure_topics(self._admin, self._config.partitions)
        self._await_snapshot()
        with closing(Election(cluster, "refresher", self._config.session_timeout)) as election:
            while not election.is_won(IDLE_SECONDS):
                self._health.heartbeat()
                if check.is_due():
                    self._health.ready = bool(self._admin.layout([cluster.journal]))
            topics = [cluster.profiles]
            try:
                with closing(TransactionalProducer(cluster, "refresher", topics)) as producer:
                    self._take_over(election, producer)
            finally:
                self._last_training.cancel()  # it may be waiting behind that of an earlier term
                self.metrics.stand_by()

    def _await_snapshot(self) -> None:
        """Wait for a snapshot, so that a process with the wrong folder is never elected."""
        reminder = Every(30)
        reminder.restart()
        while not self._snapshots.numbers():
            self._health.heartbeat()
            self._health.trouble = "waiting for the learner's first snapshot in --state"
            if reminder.is_due():
                logger.warning("There is no snapshot in --state yet. Is it the learner's?")
            time.sleep(RETRY_SECONDS)

    def _take_over(self, election: Election, producer: TransactionalProducer) -> None:
        """Erase whoever was forgotten while no refresher was watching, and lead."""
        store = RefreshStore(store_of(self._config, "refresh"))
        snapshot = self._newest_input()
        with closing(JournalReader(self._cluster, snapshot.number)) as journal:
            writer = ProfileWriter(
                self._admin, producer, journal, self.metrics, self._health, snapshot.erasures
            )
            _switch_snapshot(writer, store, snapshot)
            del snapshot
            self.metrics.leader.set(1)
            self._health.ready = True
            if store.current:
                self.metrics.time.set(store.made)
                self.metrics.f1.set(or_nan(store.current.f1))
            logger.info("Writing the profiles.")
            trainings = Trainings(store_of(self._config, "training"), self.metrics)
            try:
                self._lead(election, writer, store, trainings)
            except (BrokerError, Stopped):
                trainings.abandon()
                raise
            trainings.abandon()

    def _lead(
        self, election: Election, writer: ProfileWriter, store: RefreshStore, trainings: Trainings
    ) -> None:
        """Write tombstones all the time, and train in a thread whenever a refresh is due."""
        config, topics = self._config, [self._cluster.profiles, self._cluster.journal]
        layout = self._admin.layout(topics)
        check, save = Every(CHECK_SECONDS), Every(config.snapshot_every)
        training: Future[Refresh | None] | None = None
        # What the snapshots held that were last profiled, and are being trained on.
        profiled, in_training, due = None, None, time.monotonic() + trainings.pause()
        while election.is_won():
            writer.follow()
            if training and training.done():
                profiled = in_training if self._conclude(training, writer, store) else None
                trainings.finish()
                training, due = None, time.monotonic() + config.refresh_every
            if save.is_due():
                self._store(writer, store)
            if not check.is_due():
                continue
            if self._admin.layout(topics) != layout:
                return
            writer.catch_up()
            if training and not training.done():
                trainings.check()
            if training or time.monotonic() < due:
                continue
            manifest = self._snapshots.newest_manifest()
            if manifest and _contents(manifest.facts) != profiled:
                snapshot = self._newest_input()
                in_training = _contents(snapshot.facts)
                settings = leader_settings(snapshot.facts["settings"])
                _switch_snapshot(writer, store, snapshot)
                trainings.begin(snapshot.view)
                training = self._trainer.submit(self._train, snapshot.view, settings, store.current)
                self._last_training = training
                del snapshot
            else:
                self.metrics.time.set_to_current_time()
                due = time.monotonic() + min(config.refresh_every, LIST_SECONDS)

    def _train(self, view: GraphView, settings: Settings, last: Refresh | None) -> Refresh | None:
        """Return a new refresh, `last` if nothing has changed, or None if none is wanted."""
        if not settings.profiles.enabled or view.users.is_empty():
            return None
        if last and last.fingerprint == fingerprint(view, settings, self._associations):
            return last
        use_cache()
        started = time.monotonic()
        trained = refresh(view, settings, self._associations, last)
        self.metrics.duration.set(time.monotonic() - started)
        return trained

    def _conclude(
        self, training: Future[Refresh | None], writer: ProfileWriter, store: RefreshStore
    ) -> bool:
        """Publish a finished training or hold it back. Return False if it must be repeated."""
        outcomes, last = self.metrics.outcomes, store.current
        if error := training.exception():
            logger.error("A refresh failed, so the profiles stay as they are: %r", error)
            outcomes["failed"].inc()
            return False
        if not (trained := training.result()):
            self.metrics.time.set_to_current_time()
            return True
        if last and trained.number == last.number:
            # The last refresher may have died before it had published all of it.
            self._publish(writer, store)
            outcomes["unchanged"].inc()
        elif last and trained.is_clearly_worse_than(last):
            logger.warning(
                "Holding back a refresh whose F1 is %.3f, from %.3f.", trained.f1, last.f1
            )
            store.current = last.after_holding_back()
            outcomes["held_back"].inc()
            return False
        else:
            store.accept(trained)
            self._publish(writer, store)
            outcomes["published"].inc()
        self.metrics.time.set_to_current_time()
        return True

    def _publish(self, writer: ProfileWriter, store: RefreshStore) -> None:
        """Store the refresh and then publish it, so that a successor can finish the job."""
        self._store(writer, store)
        if current := store.current:
            written = writer.publish(current.profiles)
            self.metrics.f1.set(or_nan(current.f1))
            if written:
                logger.info("Refresh %d: %d profiles changed.", current.number, written)

    def _store(self, writer: ProfileWriter, store: RefreshStore) -> None:
        """Store the current refresh without the users who have been forgotten."""
        as_of = writer.catch_up()
        store.erase(among(writer.forgotten))
        if store.save():
            self.metrics.erasure_time.set(as_of)

    def _newest_input(self) -> RefreshInput:
        found = newest_snapshot(self._snapshots, self._admin)
        if not found:
            raise DamagedStateError("the snapshots in --state have vanished. Restore them.")
        number, state, _ = found
        erasures = Erasures(state.facts["erasures"], state.frames["erasures"])
        return RefreshInput(number, GraphView.of(state), erasures, state.facts)


def _contents(facts: dict[str, Any]) -> Any:
    """Return a value that is equal for two snapshots between which nothing was applied."""
    return facts["counts"]["events"], facts["settings"]


def _switch_snapshot(writer: ProfileWriter, store: RefreshStore, snapshot: RefreshInput) -> None:
    """Erase the profiles of users who are not in this snapshot, or were forgotten since."""
    users = snapshot.view.users["user"]
    writer.catch_up()
    store.erase(among(writer.forgotten) | ~among(users))
    writer.switch_snapshot(snapshot.number, users, snapshot.erasures)
