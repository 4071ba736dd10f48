"""The server: it holds the committed model and the published profiles, and writes nothing."""

from contextlib import closing

from trustream.kafka.admin import Admin
from trustream.kafka.cluster import Cluster
from trustream.kafka.topics import ensure_topics
from trustream.observe.metrics import ServerMetrics
from trustream.service.plan import Plan, shelf_of
from trustream.service.published import Published
from trustream.service.pulse import Pulse
from trustream.service.replica import Replica


class Server:
    def __init__(self, plan: Plan, pulse: Pulse) -> None:
        self.metrics = ServerMetrics()
        self._config, self._pulse = plan.settings().service, pulse
        self._admin = Admin(Cluster.of(plan.settings()))
        self.replica = Replica(self._admin, shelf_of(self._config, "snapshot"), self.metrics, pulse)
        self.published = Published()
        self.metrics.profiles.set_function(lambda: len(self.published.users()))

    def run(self) -> None:
        self._pulse.persist(self._follow)

    def _follow(self) -> None:
        ensure_topics(self._admin, self._config.partitions)
        published = Published()
        with closing(published.follow(self._admin, self._pulse)) as profiles:
            next(filter(None, profiles))
            self.published = published
            with closing(self.replica.follow()) as journal:
                for _ in zip(journal, profiles, strict=True):
                    pass
