"""trustream's topics in a Faust app. It needs the extra `faust`."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

import msgspec

from trustream.integrations.client_config import ClientConfig
from trustream.integrations.wire import Event, decode, encode_event
from trustream.records import DeadLetter, LinkEvent, Prediction, Profile, UserEvent

try:
    import faust
    from aiokafka import AIOKafkaConsumer, TopicPartition  # type: ignore[import-untyped]
    from faust.app.base import BootStrategy
    from faust.transport.drivers import aiokafka as driver
    from faust.types import TP, Message, ServiceT, TopicT
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "trustream.integrations.faust needs faust-streaming: install trustream's extra `faust`",
        name=error.name,
    ) from None

__all__ = ["App", "DeadLetter", "LinkEvent", "Prediction", "Profile", "UserEvent"]

POLL_MS = 200


class _TableFirst(BootStrategy):
    """No agent may see the profile table half filled."""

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
        self._connection = ClientConfig(bootstrap_servers, prefix, kafka_config, own_login)
        self._profile_table: _ProfileTable | None = None
        self._read_topics: set[str] = set()
        defaults: dict[str, Any] = {
            "broker": [f"kafka://{server}" for server in self._connection.servers],
            "broker_credentials": _credentials(self._connection.security),
            "web_enabled": False,
            "web_bind": "127.0.0.1",  # `faust worker` turns the server on, whatever is set here
        }
        super().__init__(id, **defaults | options)

    def predictions(self) -> TopicT:
        """Keyed by `src`, with `Prediction` values."""
        return self._typed(self._connection.cluster.predictions, Prediction)

    def profiles(self) -> TopicT:
        """Keyed by user, with `Profile` values, or None for a user who was forgotten."""
        return self._typed(self._connection.cluster.profiles, Profile)

    def dead_letters(self) -> TopicT:
        return self._typed(self._connection.cluster.dead_letters, DeadLetter)

    def profile_table(self) -> Mapping[str, Profile]:
        """Every user's profile, kept fresh in each worker. Ask for it before the app starts."""
        if not self._profile_table:
            if self.started:
                raise RuntimeError("ask for the profile table before the app starts")
            self._read_topics.add(self._connection.cluster.profiles)
            self._profile_table = _ProfileTable(self, self._connection)
        return MappingProxyType(self._profile_table.rows)

    async def send_event(self, event: Event) -> None:
        """Keyed by its user. It is sent as Faust sends any record, with the next batch."""
        key, value = encode_event(event)
        await self.send(self._connection.cluster.events, key, value)

    async def on_first_start(self) -> None:
        for topic in self._read_topics:
            await asyncio.to_thread(self._connection.check, topic, "Read")
        await super().on_first_start()

    def _typed(self, topic: str, record: type) -> TopicT:
        self._read_topics.add(topic)
        codec = _Codec(record=record)
        return self.topic(
            topic, key_type=str, key_serializer="raw", value_serializer=codec, allow_empty=True
        )

    def _new_transport(self) -> driver.Transport:
        return _Transport(self.conf.broker_consumer, self)


class _ProfileTable(faust.Service):
    """Read straight from the compacted topic, all partitions, since any user may be looked up.

    A Faust table would copy each profile into a changelog topic, which no `forget` reaches in time.
    """

    def __init__(self, app: App, connection: ClientConfig) -> None:
        super().__init__()
        self.rows: dict[str, Profile] = {}
        self._app, self._connection = app, connection

    async def on_start(self) -> None:
        conf, topic = self._app.conf, self._connection.cluster.profiles
        self._consumer = consumer = await self.add_async_context(
            AIOKafkaConsumer(
                topic,
                bootstrap_servers=self._connection.servers,
                isolation_level="read_committed",
                auto_offset_reset="earliest",
                **driver.credentials_to_aiokafka_auth(conf.broker_credentials, conf.ssl_context),
            )
        )
        partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
        for partition, end in (await consumer.end_offsets(partitions)).items():
            while await consumer.position(partition) < end:
                await self._take()

    @faust.Service.task
    async def _follow(self) -> None:
        while not self.should_stop:
            await self._take()

    async def _take(self) -> None:
        for messages in (await self._consumer.getmany(timeout_ms=POLL_MS)).values():
            for message in messages:
                if message.value:
                    self.rows[message.key.decode()] = decode(Profile, message)
                else:
                    self.rows.pop(message.key.decode(), None)


class _Codec(faust.Codec):
    def _loads(self, s: bytes) -> Any:
        return msgspec.json.decode(s, type=self.kwargs["record"])

    def _dumps(self, s: Any) -> bytes:
        return msgspec.json.encode(s)


class _CommittedThread(driver.AIOKafkaConsumerThread):
    """Faust has no setting for this: it reads committed records only if it writes transactions."""

    def _create_consumer(self, loop: asyncio.AbstractEventLoop) -> AIOKafkaConsumer:
        consumer = super()._create_consumer(loop)
        consumer._isolation_level = "read_committed"
        return consumer


class _Consumer(driver.Consumer):
    def _new_consumer_thread(self) -> _CommittedThread:
        return _CommittedThread(self, loop=self.loop, beacon=self.beacon)

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        """Faust misses a gap that follows offset 0, and would never commit past it."""
        async for partition, message in super().getmany(timeout):
            if self._read_offset[partition] == 0 and message.offset > 1:
                await self._add_gap(partition, 1, message.offset - 1)
            yield partition, message


class _Transport(driver.Transport):
    Consumer = _Consumer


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
