"""The server: it holds the committed model and the published profiles, and writes nothing."""

import gc
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext

from trustream.kafka.admin import Admin
from trustream.kafka.cluster import Cluster
from trustream.kafka.topics import ensure_topics
from trustream.observe.metrics import ServerMetrics
from trustream.service.plan import Plan, shelf_of
from trustream.service.profile_follower import ProfileFollower
from trustream.service.pulse import Pulse
from trustream.service.replica import Replica
from trustream.service.timer import Every
from trustream.web.endpoint import Endpoint
from trustream.web.lookups import Lookups
from trustream.web.metrics import LookupMetrics

SHOW_SECONDS = 0.25
"""The journal's steps are read and shown together, which leaves the GIL to look-ups meanwhile."""

logger = logging.getLogger(__name__)


class Server:
    def __init__(self, plan: Plan, pulse: Pulse) -> None:
        self.metrics = ServerMetrics()
        self._config, self._pulse = plan.settings().service, pulse
        self._endpoint = Endpoint.of(self._config)
        self._admin = Admin(Cluster.of(plan.settings()))
        self._lookups = Lookups(self._config.http_max_age)
        shelf = shelf_of(self._config, "snapshot")
        self._replica = Replica(self._admin, shelf, self.metrics, pulse, self._lookups.forget)
        self._profiles = ProfileFollower(self._admin, pulse, self._lookups)
        self._shown_offset = -1
        self.metrics.profiles.set_function(lambda: len(self._lookups.profiles))
        if self._endpoint:
            pulse.conditions.append(self._lookups.why_unready)

    def run(self) -> None:
        with self._answering(self._endpoint) if self._endpoint else nullcontext():
            self._pulse.persist(self._follow)

    @contextmanager
    def _answering(self, endpoint: Endpoint) -> Iterator[None]:
        from trustream.web.host import hosting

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
            closing(self._replica.follow(on_duty=False)) as journal,
        ):
            for _ in journal:
                if self._endpoint:
                    self._show()
                keeps_up = time.time() - self._replica.as_of <= self._config.http_max_age
                self._pulse.ready = keeps_up
                # An old forget must not erase the profile of a user who has since come back.
                if keeps_up:
                    read_profiles()
                    show.wait()

    def _show(self) -> None:
        replica, model = self._replica, self._replica.model
        # A snapshot may be older than what has been shown, and answers never go back in time.
        if not model or not replica.as_of or model.offset < self._shown_offset:
            return
        model.engine = self._lookups.show(model.engine, replica.applied, replica.as_of)
        if self._shown_offset < 0:
            _keep_collections_short()
        replica.applied, self._shown_offset = [], model.offset


def _keep_collections_short() -> None:
    """A collection stops every thread. Leave out of them all that starting has made."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(1000)
