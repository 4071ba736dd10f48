"""Names a service's topics and groups, and opens its Kafka clients."""

import logging
import os
import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from trustream.errors import UsageError
from trustream.kafka.properties import read_properties, redacted

if TYPE_CHECKING:
    from trustream.settings import Settings

DEADLINE = 10.0
"""Seconds that a call may wait for a broker that does not answer."""
FAILOVER_SECONDS = 25.0
"""How long a call waits for other brokers to take over from a dead one.

By default Kafka takes 9 seconds to notice, and a few more if it also lost its controller.
"""
MAX_MESSAGE_BYTES = 1_000_000

ElectedRole = Literal["learner", "refresher"]
"""A role that has one leader at a time."""

Offsets = dict[str, list[int]]
"""For each topic, an offset in each of its partitions."""

Client = TypeVar("Client")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cluster:
    """The brokers and the prefix of one service."""

    servers: str
    prefix: str
    sources: tuple[str, ...] = ()
    """The platform's own topics."""
    properties: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)
    """The operator's, for every client. They hold secrets."""
    replicas: int | None = None
    """Of our topics, if the operator chose."""
    _discovered: list[str] = field(default_factory=list, repr=False, compare=False)

    def __post_init__(self) -> None:
        outputs = {self.predictions, self.profiles, self.dead_letters, self.journal}
        if looped := outputs.intersection(self.sources):
            raise UsageError(f"[[sources]] names {min(looped)}, which this service itself writes")

    @classmethod
    def of(cls, settings: "Settings") -> Self:
        config = settings.service
        cluster = cls.at(
            config.bootstrap_servers, config.prefix, config.kafka_config, sources_of(settings)
        )
        return replace(cluster, replicas=config.replicas)

    @classmethod
    def at(
        cls,
        servers: str | None,
        prefix: str,
        kafka_config: str | Path | None,
        sources: tuple[str, ...] = (),
    ) -> Self:
        """Read `kafka_config` and return the cluster. `servers` outranks the file's own."""
        properties = read_properties(kafka_config) if kafka_config else {}
        in_file = properties.pop("bootstrap.servers", None)
        if not (servers := servers or in_file):
            raise UsageError(
                "say where Kafka is, with --bootstrap-servers HOST:PORT"
                " or with bootstrap.servers in --kafka-config"
            )
        return cls(servers, prefix, sources, properties)

    @property
    def events(self) -> str:
        return f"{self.prefix}.events"

    @property
    def inputs(self) -> list[str]:
        """The topics that the learner reads."""
        return list(dict.fromkeys([self.events, *self.sources]))

    @property
    def predictions(self) -> str:
        return f"{self.prefix}.predictions"

    @property
    def profiles(self) -> str:
        return f"{self.prefix}.profiles"

    @property
    def dead_letters(self) -> str:
        return f"{self.prefix}.dead-letters"

    @property
    def journal(self) -> str:
        return f"{self.prefix}.journal"

    @property
    def input_group(self) -> str:
        """The group whose offsets lag tools read. The learner goes by those in the journal."""
        return f"{self.prefix}.input"

    def group_of(self, role: ElectedRole) -> str:
        """Return the name of the group that elects a role's leader, and of its transactional id."""
        return f"{self.prefix}.{role}"

    def discover(self, client: AdminClient, timeout: float) -> list[int]:
        """Return the ids of the live brokers, and let later clients start from any of them.

        Otherwise no new client could connect while the one broker in `servers` is down.
        """
        brokers = client.list_topics(self.journal, timeout).brokers
        self._discovered[:] = [
            f"[{each.host}]:{each.port}" if ":" in str(each.host) else f"{each.host}:{each.port}"
            for each in brokers.values()
        ]
        return sorted(brokers)

    def admin(self, properties: dict[str, Any] | None = None) -> AdminClient:
        return self._open(AdminClient, {}, properties or {})

    def producer(self, properties: dict[str, Any]) -> Producer:
        ours = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",  # a key lands where Java's clients put it
            "message.max.bytes": MAX_MESSAGE_BYTES,
            "retry.backoff.ms": 10,
        }
        return self._open(Producer, ours, properties)

    def consumer(self, properties: dict[str, Any]) -> Consumer:
        ours = {
            "group.id": self.input_group,
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "auto.offset.reset": "error",
            "check.crcs": True,
            "queued.max.messages.kbytes": 16_384,
            "fetch.queue.backoff.ms": 10,
            "fetch.error.backoff.ms": 100,
        }
        return self._open(Consumer, ours, properties)

    def _open(
        self, kind: Callable[[Any], Client], defaults: dict[str, Any], needed: dict[str, Any]
    ) -> Client:
        """Create a client. The operator's properties outrank `defaults`, but not `needed`."""
        try:
            return kind({**self._common(), **defaults, **self.properties, **needed})
        except KafkaException as error:
            cause = redacted(error.args[0].str(), self.properties)
            if "GSSAPI" in cause:
                cause = f"set sasl.mechanism, whose default is Kerberos. {cause}"
            raise UsageError(f"cannot use the Kafka properties: {cause}") from None

    def _common(self) -> dict[str, Any]:
        return {
            "bootstrap.servers": ",".join([self.servers, *self._discovered]),
            # A frozen broker keeps its connections open. By default a client waits a minute for
            # its answer, and five before it asks who leads now.
            "socket.timeout.ms": int(DEADLINE * 1000),
            "topic.metadata.refresh.interval.ms": 3000,
            "metadata.max.age.ms": 900_000,  # the default, which would follow the line above
            "client.id": process_name(),
            "allow.auto.create.topics": False,
            "reconnect.backoff.max.ms": 1000,
            "socket.nagle.disable": True,
            # Each failure also reaches us as an error, and is logged once, with what we do next.
            "log_level": 2,
            "logger": _ClientLog(self.properties),
        }


class _ClientLog:
    """Logs librdkafka's lines without secrets.

    Each is either grave or was asked for with `debug`, so all count as warnings at least.
    """

    def __init__(self, properties: Mapping[str, str]) -> None:
        self._properties = properties

    def log(self, level: int, form: str, *parts: str) -> None:
        logger.log(max(level, logging.WARNING), "%s", redacted(form % parts, self._properties))


def sources_of(settings: "Settings") -> tuple[str, ...]:
    return tuple(source.topic for source in settings.sources if source.topic)


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"
