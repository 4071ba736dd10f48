"""The server role: it follows the journal and the profiles topic, and answers look-ups."""

import gc
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext

from trustream.kafka.admin import Admin, TopicLayout, distance
from trustream.kafka.cluster import Cluster, Offsets
from trustream.kafka.topics import ensure_topics
from trustream.lookups.served import Lookups, Profiles
from trustream.observe.metrics import ServerMetrics
from trustream.service.health import Every, Health
from trustream.service.options import RunOptions, store_of
from trustream.service.profile_topic import ProfileReader
from trustream.service.replica import Replica
from trustream.web.endpoint import Endpoint

SHOW_SECONDS = 0.25
"""The journal's steps are read and shown together, which leaves the GIL to look-ups meanwhile."""

logger = logging.getLogger(__name__)


class ProfileFollower:
    """Keeps a server's copy of the profiles topic.

    After a failure it goes on where it was. Reading again would bring back the profiles of
    forgotten users who have no tombstone yet.
    """

    def __init__(self, admin: Admin, health: Health, lookups: Lookups) -> None:
        self._admin, self._health, self._lookups = admin, health, lookups
        self._layout: TopicLayout | None = None
        self._offsets: Offsets = {}

    @contextmanager
    def following(self) -> Iterator[Callable[[], None]]:
        """Read the topic to its end, then yield a function that reads what has come since."""
        topics = [self._admin.cluster.profiles]
        layout, starts = self._admin.layout(topics), self._admin.starts(topics)
        resumes = layout == self._layout and not distance(self._offsets, starts)
        with closing(ProfileReader(self._admin, self._offsets if resumes else starts)) as reader:
            if not resumes:
                self._lookups.profiles = self._read_all(reader)
                self._layout, self._offsets = layout, reader.offsets

            def read_on() -> None:
                self._read(reader, self._lookups.profiles)
                self._offsets = reader.offsets

            yield read_on

    def _read_all(self, reader: ProfileReader) -> Profiles:
        profiles = Profiles()
        while reader.is_behind:
            self._read(reader, profiles)
        return profiles

    def _read(self, reader: ProfileReader, profiles: Profiles) -> None:
        self._health.heartbeat()
        for change in reader.read():
            profiles.put(*change)


class Server:
    def __init__(self, options: RunOptions, health: Health) -> None:
        self.metrics = ServerMetrics()
        self._config, self._health = options.settings().service, health
        self._endpoint = Endpoint.of(self._config)
        self._admin = Admin(Cluster.of(options.settings()))
        self._lookups = Lookups(self._config.http_max_age)
        store = store_of(self._config, "snapshot")
        self._replica = Replica(self._admin, store, self.metrics, health, self._lookups.forget)
        self._profiles = ProfileFollower(self._admin, health, self._lookups)
        self._shown_offset = -1
        self.metrics.profiles.set_function(lambda: len(self._lookups.profiles))
        if self._endpoint:
            health.conditions.append(self._lookups.why_unready)

    def run(self) -> None:
        with self._answering(self._endpoint) if self._endpoint else nullcontext():
            self._health.run_with_retries(self._follow)

    @contextmanager
    def _answering(self, endpoint: Endpoint) -> Iterator[None]:
        from trustream.web.host import LookupMetrics, hosting

        metrics = LookupMetrics(self._lookups.age)
        self.metrics.registry.register(metrics.registry)
        with hosting(endpoint.listen(), endpoint.token, self._lookups, metrics):
            logger.info("Serving look-ups at %s.", endpoint)
            sys.setswitchinterval(0.0001)  # how long a look-up waits for the GIL, each time
            yield

    def _follow(self) -> None:
        ensure_topics(self._admin, self._config.partitions, "server")
        show = Every(SHOW_SECONDS)
        with (
            self._profiles.following() as read_profiles,
            closing(self._replica.follow(sets_readiness=False)) as journal,
        ):
            for _ in journal:
                if self._endpoint:
                    self._show()
                keeps_up = time.time() - self._replica.as_of <= self._config.http_max_age
                self._health.ready = keeps_up
                # An old forget must not erase the profile of a user who has since come back.
                if keeps_up:
                    read_profiles()
                    show.wait()

    def _show(self) -> None:
        """Let look-ups answer from the model as it is now."""
        replica, model = self._replica, self._replica.model
        # A snapshot may be older than what has been shown, and answers never go back in time.
        if not model or not replica.as_of or model.offset < self._shown_offset:
            return
        model.engine = self._lookups.update(model.engine, replica.applied, replica.as_of)
        if self._shown_offset < 0:
            _keep_collections_short()
        replica.applied, self._shown_offset = [], model.offset


def _keep_collections_short() -> None:
    """Exempt start-up's objects from garbage collection, which stops every thread."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(1000)
