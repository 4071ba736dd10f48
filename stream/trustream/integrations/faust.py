"""trustream's topics in a Faust app. It needs the extra `faust`."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from types import MappingProxyType
from typing import Any

import msgspec

from trustream.errors import TrustreamError
from trustream.integrations.client_config import ClientConfig
from trustream.integrations.serialization import Event, decode, encode_event
from trustream.records import DeadLetter, LinkEvent, Prediction, Profile, UserEvent

try:
    import faust
    from aiokafka import AIOKafkaConsumer, TopicPartition  # type: ignore[import-untyped]
    from faust.app.base import BootStrategy
    from faust.transport.drivers import aiokafka as driver
    from faust.types import TP, Message, ServiceT, TopicT, TransportT
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "trustream.integrations.faust needs faust-streaming: install trustream's extra `faust`",
        name=error.name,
    ) from None

__all__ = ["App", "DeadLetter", "LinkEvent", "Prediction", "Profile", "UserEvent"]

POLL_MS = 200
READ_COMMITTED = 1
"""The isolation level's number in Kafka's protocol."""


class _TableFirst(BootStrategy):
    """Starts the profile table first, so that no agent sees it half filled."""

    app: "App"

    def server(self) -> Iterable[ServiceT]:
        return [*filter(None, [self.app._profile_table]), *super().server()]


class App(faust.App):
    """A Faust app that reads committed records only, and serves no web page beyond loopback.

    `kafka_config` is a file as for `--kafka-config`, and `options` are Faust's settings.
    """

    BootStrategy = _TableFirst

    def __init__(
        self,
        id: str,
        bootstrap_servers: str | None = None,
        *,
        prefix: str = "trustream",
        kafka_config: str | Path | None = None,
        **options: Any,
    ) -> None:
        own_login = not options.keys().isdisjoint({"broker_credentials", "ssl_context"})
        self._client_config = ClientConfig(bootstrap_servers, prefix, kafka_config, own_login)
        self._profile_table: _ProfileTable | None = None
        self._read_topics: set[str] = set()
        defaults: dict[str, Any] = {
            "broker": [f"kafka://{server}" for server in self._client_config.servers],
            "broker_credentials": _credentials(self._client_config.security),
            "web_enabled": False,
            "web_bind": "127.0.0.1",  # `faust worker` turns the server on, whatever is set here
        }
        super().__init__(id, **defaults | options)

    @cached_property
    def transport(self) -> TransportT:
        return _Transport(self.conf.broker_consumer, self)

    def predictions(self) -> TopicT:
        """Return the topic keyed by `src`, with `Prediction` values."""
        return self._typed(self._client_config.cluster.predictions, Prediction)

    def profiles(self) -> TopicT:
        """Return the topic keyed by user, with `Profile` values, or None for a forgotten user."""
        return self._typed(self._client_config.cluster.profiles, Profile)

    def dead_letters(self) -> TopicT:
        return self._typed(self._client_config.cluster.dead_letters, DeadLetter)

    def profile_table(self) -> Mapping[str, Profile]:
        """Return every user's profile, kept fresh in each worker. Call it before the app starts."""
        if not self._profile_table:
            if self.started:
                raise RuntimeError("ask for the profile table before the app starts")
            self._read_topics.add(self._client_config.cluster.profiles)
            self._profile_table = _ProfileTable(self, self._client_config)
        return MappingProxyType(self._profile_table.rows)

    async def send_event(self, event: Event) -> None:
        """Send an event, keyed by its user, with Faust's next batch."""
        key, value = encode_event(event)
        await self.send(self._client_config.cluster.events, key, value)

    async def on_first_start(self) -> None:
        for topic in self._read_topics:
            await asyncio.to_thread(self._client_config.check, topic, "Read")
        await super().on_first_start()

    def _typed(self, topic: str, record: type) -> TopicT:
        self._read_topics.add(topic)
        codec = _Codec(record=record)
        return self.topic(
            topic, key_type=str, key_serializer="raw", value_serializer=codec, allow_empty=True
        )


class _ProfileTable(faust.Service):
    """A copy of the compacted topic: all partitions, since any user may be looked up.

    A Faust table would copy each profile into a changelog topic, which no `forget` reaches in time.
    """

    def __init__(self, app: App, config: ClientConfig) -> None:
        super().__init__()
        self.rows: dict[str, Profile] = {}
        self._app, self._client_config = app, config

    async def on_start(self) -> None:
        conf, topic = self._app.conf, self._client_config.cluster.profiles
        self._consumer = consumer = await self.add_async_context(
            AIOKafkaConsumer(
                topic,
                bootstrap_servers=self._client_config.servers,
                isolation_level="read_committed",
                auto_offset_reset="earliest",
                **driver.credentials_to_aiokafka_auth(conf.broker_credentials, conf.ssl_context),
            )
        )
        partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
        for partition, end in (await consumer.end_offsets(partitions)).items():
            while await consumer.position(partition) < end:
                await self._poll()

    @faust.Service.task
    async def _follow(self) -> None:
        while not self.should_stop:
            await self._poll()

    async def _poll(self) -> None:
        for messages in (await self._consumer.getmany(timeout_ms=POLL_MS)).values():
            for message in messages:
                if message.value:
                    self.rows[message.key.decode()] = decode(Profile, message)
                else:
                    self.rows.pop(message.key.decode(), None)


class _Codec(faust.Codec):
    """Faust documents these two methods as the way to write a codec."""

    def _loads(self, s: bytes) -> Any:
        return msgspec.json.decode(s, type=self.kwargs["record"])

    def _dumps(self, s: Any) -> bytes:
        return msgspec.json.encode(s)


class _CommittedThread(driver.AIOKafkaConsumerThread):
    """Reads committed records only, which Faust offers only to an app that writes transactions."""

    def _create_consumer(self, loop: asyncio.AbstractEventLoop) -> AIOKafkaConsumer:
        consumer = super()._create_consumer(loop)
        consumer._isolation_level = "read_committed"
        return consumer

    async def on_start(self) -> None:
        await super().on_start()
        _require(self, "_consumer._fetcher._isolation_level", lambda it: it == READ_COMMITTED)


class _Consumer(driver.Consumer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        _require(self, "_thread", lambda it: isinstance(it, _CommittedThread))
        _require(self, "_read_offset", lambda it: isinstance(it, Mapping))
        _require(self, "_add_gap", callable)

    def _new_consumer_thread(self) -> _CommittedThread:
        return _CommittedThread(self, loop=self.loop, beacon=self.beacon)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        """Record a gap that follows offset 0, which Faust misses and would never commit past."""
        async for partition, message in super().getmany(timeout):
            if self._read_offset[partition] == 0 and message.offset > 1:
                await self._add_gap(partition, 1, message.offset - 1)
            yield partition, message


class _Transport(driver.Transport):
    Consumer = _Consumer


def _require(owner: object, member: str, is_right: Callable[[Any], bool]) -> None:
    """Raise unless a private member of Faust or aiokafka exists, and is as this module needs."""
    with suppress(AttributeError):
        if is_right(attrgetter(member)(owner)):
            return
    raise TrustreamError(
        "cannot read committed records only with these releases of faust-streaming and aiokafka:"
        f" {member} is missing or has changed. Install earlier releases."
    )


def _credentials(
    security: Mapping[str, Any],
) -> faust.SASLCredentials | faust.SSLCredentials | None:
    context = security.get("ssl_context")
    if "sasl_mechanism" not in security:
        return faust.SSLCredentials(context) if context else None
    return faust.SASLCredentials(
        username=security["sasl_plain_username"],
        password=security["sasl_plain_password"],
        mechanism=security["sasl_mechanism"],
        ssl_context=context,
    )
