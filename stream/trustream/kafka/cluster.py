"""Where a service lives in Kafka: its brokers, its names, and how its clients are set up."""

import logging
import os
import socket
from dataclasses import dataclass
from typing import Any, Literal, Self

from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient

from trustream.errors import UsageError
from trustream.settings import Settings

DEADLINE = 10.0
"""Seconds that any call may wait for a broker."""
MAX_MESSAGE_BYTES = 1_000_000

Office = Literal["learner", "refresher"]
"""A role that one process holds at a time."""

Offsets = dict[str, list[int]]
"""For each topic, an offset in each of its partitions."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cluster:
    servers: str
    prefix: str
    sources: tuple[str, ...] = ()
    """The platform's own topics."""

    @classmethod
    def of(cls, settings: Settings) -> Self:
        config = settings.service
        if not config.bootstrap_servers:
            raise UsageError("say where Kafka is, with --bootstrap-servers HOST:PORT")
        sources = tuple(source.topic for source in settings.sources if source.topic)
        return cls(config.bootstrap_servers, config.prefix, sources)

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
        """Its offsets are for lag tools. The learner goes by those in the journal."""
        return f"{self.prefix}.input"

    def office(self, office: Office) -> str:
        """The group that elects its holder, and the transactional id that fences the last one."""
        return f"{self.prefix}.{office}"

    def admin(self) -> AdminClient:
        return AdminClient(self._common())

    def producer(self, properties: dict[str, Any]) -> Producer:
        ours = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",  # a key lands where Java's clients put it
            "message.max.bytes": MAX_MESSAGE_BYTES,
            "retry.backoff.ms": 10,
        }
        return Producer(self._common() | ours | properties)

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
        return Consumer(self._common() | ours | properties)

    def _common(self) -> dict[str, Any]:
        return {
            "bootstrap.servers": self.servers,
            "client.id": process_name(),
            "allow.auto.create.topics": False,
            "reconnect.backoff.max.ms": 1000,
            "socket.nagle.disable": True,
            # Each failure also reaches us as an error, and is logged once, with what we do next.
            "log_level": 2,
            "logger": logger,
        }


def process_name() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"
