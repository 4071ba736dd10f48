"""Send events and read the answers, on kafka-python. It needs the extra `client`."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, Self

from trustream.errors import TrustreamError, UsageError
from trustream.integrations.client_config import ClientConfig
from trustream.integrations.serialization import Event, decode, encode_event
from trustream.records import DeadLetter, LinkEvent, Prediction, Profile, UserEvent

try:
    from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
    from kafka.errors import CommitFailedError, KafkaError, RebalanceInProgressError
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "trustream.integrations.client needs kafka-python: install trustream's extra `client`",
        name=error.name,
    ) from None

__all__ = ["Client", "DeadLetter", "LinkEvent", "Prediction", "Profile", "UserEvent"]

Start = Literal["earliest", "latest"]

POLL_MS = 200
RESERVED = {
    "acks",
    "auto_offset_reset",
    "enable_auto_commit",
    "enable_idempotence",
    "group_id",
    "isolation_level",
    "key_deserializer",
    "key_serializer",
    "partitioner",
    "transactional_id",
    "value_deserializer",
    "value_serializer",
}


class Client:
    """One service's topics. `options` go to kafka-python's producer and consumers.

    Each reader yields committed records only, and takes these:

    - `group`: share the work with others of that name, and go on where they stopped. A record
      counts as handled once the next one is asked for, so it is delivered at least once.
    - `start`: where to begin when no group says so.
    - `follow`: wait for more, or else stop at the end that the topic had when reading began.
    """

    def __init__(
        self,
        bootstrap_servers: str | None = None,
        *,
        prefix: str = "trustream",
        kafka_config: str | Path | None = None,
        **options: Any,
    ) -> None:
        known = {*KafkaConsumer.DEFAULT_CONFIG, *KafkaProducer.DEFAULT_CONFIG} - RESERVED
        if refused := sorted(options.keys() - known):
            raise UsageError(f"not an option of kafka-python that may be set: {', '.join(refused)}")
        own_login = "security_protocol" in options
        self._config = ClientConfig(bootstrap_servers, prefix, kafka_config, own_login)
        self._cluster = self._config.cluster
        self._options = {
            "bootstrap_servers": self._config.servers,
            "allow_auto_create_topics": False,
            **self._config.security,
            **options,
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if producer := vars(self).pop("_producer", None):
            producer.close()

    def send(self, *events: Event) -> None:
        """Send events, and wait until the brokers have them. If one is invalid, none is sent."""
        records = list(map(encode_event, events))
        try:
            sent = [self._producer.send(self._cluster.events, v, key) for key, v in records]
            for future in sent:
                future.get()
        except KafkaError as error:
            raise TrustreamError(f"Kafka did not take every event: {error}") from error

    def predictions(
        self, *, group: str | None = None, start: Start = "earliest", follow: bool = True
    ) -> Generator[Prediction, None, None]:
        """Yield predictions. Those of one `src` come in order, and `seq` orders them all."""
        topic = self._cluster.predictions
        return self._records(topic, partial(decode, Prediction), group, start, follow)

    def dead_letters(
        self, *, group: str | None = None, start: Start = "earliest", follow: bool = True
    ) -> Generator[DeadLetter, None, None]:
        topic = self._cluster.dead_letters
        return self._records(topic, partial(decode, DeadLetter), group, start, follow)

    def profiles(
        self, *, group: str | None = None, start: Start = "earliest", follow: bool = True
    ) -> Generator[tuple[str, Profile | None], None, None]:
        """Yield each change: a user, and their profile, or None once they are forgotten."""
        return self._records(self._cluster.profiles, _profile_change, group, start, follow)

    def profile_table(self) -> dict[str, Profile]:
        """Return every user's profile as it is now."""
        latest = dict(self.profiles(follow=False))
        return {user: profile for user, profile in latest.items() if profile}

    @cached_property
    def _producer(self) -> Any:
        self._config.check(self._cluster.events, "Write")
        return self._open(KafkaProducer, enable_idempotence=True)

    def _open(self, kind: Any, **needed: Any) -> Any:
        options = {k: v for k, v in self._options.items() if k in kind.DEFAULT_CONFIG}
        return kind(**options, **needed)

    def _records(
        self, topic: str, parse: Callable[[Any], Any], group: str | None, start: Start, follow: bool
    ) -> Generator[Any, None, None]:
        self._config.check(topic, "Read")
        try:
            with self._open(
                KafkaConsumer,
                group_id=group,
                isolation_level="read_committed",
                enable_auto_commit=False,
                auto_offset_reset=start,
            ) as consumer:
                yield from _read(consumer, topic, parse, follow)
        except KafkaError as error:
            raise TrustreamError(f"cannot read {topic}: {error}") from error


def _profile_change(message: Any) -> tuple[str, Profile | None]:
    return message.key.decode(), decode(Profile, message) if message.value else None


def _read(consumer: Any, topic: str, parse: Callable[[Any], Any], follow: bool) -> Iterator[Any]:
    if not (numbers := consumer.partitions_for_topic(topic)):
        raise TrustreamError(f"there is no topic {topic} that this user may read")
    ends = consumer.end_offsets([TopicPartition(topic, number) for number in numbers])
    consumer.subscribe([topic])
    committed: dict[Any, int] = {}
    while follow or not _has_reached(consumer, ends):
        batches = consumer.poll(POLL_MS)
        # Quiet partitions too, or a group that began at `latest` would begin there again.
        handled = {partition: consumer.position(partition) for partition in consumer.assignment()}
        handled |= {partition: messages[0].offset for partition, messages in batches.items()}
        try:
            for partition, messages in batches.items():
                for message in messages:
                    yield parse(message)
                    handled[partition] = message.offset + 1
        finally:
            if consumer.config["group_id"] and handled != committed:
                # Whoever has the partitions by now delivers these records again.
                with suppress(CommitFailedError, RebalanceInProgressError):
                    consumer.commit({p: OffsetAndMetadata(at, "", -1) for p, at in handled.items()})
                    committed = handled


def _has_reached(consumer: Any, ends: dict[Any, int]) -> bool:
    """Return whether partitions are assigned, and their positions have reached `ends`."""
    assigned = consumer.assignment()
    return bool(assigned) and all(consumer.position(p) >= ends.get(p, 0) for p in assigned)
