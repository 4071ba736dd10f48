"""Asks the brokers about topics, offsets and groups, and retries while one of them fails over."""

import time
from collections.abc import Callable, Container, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import (
    OFFSET_END,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from trustream.kafka.cluster import DEADLINE, FAILOVER_SECONDS, Cluster, ElectedRole, Offsets
from trustream.kafka.errors import BrokerError, UnsupportedError, failure, translated

ATTEMPT_SECONDS = 2.0
"""The timeout of a first attempt. Later ones get more, in case the brokers are only slow."""
PAUSE_SECONDS = 0.2

Key = TypeVar("Key")
Answer = TypeVar("Answer")
Request = Callable[[AdminClient, float], Mapping[Key, Future[Any]]]
"""Sends a request through this client, with this timeout."""


class TopicLayout(NamedTuple):
    """The id and the partition count of some topics. A recreated topic has another id."""

    ids: dict[str, str]
    partitions: dict[str, int]


class Members(NamedTuple):
    leader: str | None
    standbys: list[str]


class Admin:
    """A client whose methods give a complete answer or raise. Several threads may use it."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.client = cluster.admin()

    def ask(self, request: Request[Key], expected: Container[int] = ()) -> dict[Key, Any]:
        """Return the result for each part of a request, or its error if that is `expected`."""
        return self._retrying(lambda timeout: _Sent(self.client, request, timeout).wait(expected))

    def brokers(self) -> list[int]:
        """Return the ids of the live brokers."""
        return self._retrying(lambda timeout: self.cluster.discover(self.client, timeout))

    def layout(self, topics: list[str]) -> TopicLayout:
        return _layout(self.ask(describing(topics)))

    def ask_layout(self, topics: list[str]) -> Callable[[], TopicLayout]:
        """Send the request for `layout`, and return a function that waits for the answer."""
        sent = _Sent(self.client, describing(topics), ATTEMPT_SECONDS)

        def answer() -> TopicLayout:
            with suppress(BrokerError):
                return _layout(sent.wait())
            self._reconnect()
            return self.layout(topics)

        return answer

    def starts(self, topics: list[str]) -> Offsets:
        return self._offsets(topics, OffsetSpec.earliest())

    def ends(self, topics: list[str], *, committed: bool = True) -> Offsets:
        """Return the end offsets. `committed` ones stop at the first open transaction."""
        return self._offsets(topics, OffsetSpec.latest(), committed=committed)

    def offsets_at(self, topics: list[str], time: float) -> Offsets:
        """Return the first offsets whose Kafka time is `time` or later, or else the ends."""
        ends, which = self.ends(topics), OffsetSpec.for_timestamp(max(int(time * 1000), 0))
        found = self._offsets(topics, which, lowest=OFFSET_END)
        return {
            topic: [
                end if at == OFFSET_END else at
                for at, end in zip(found[topic], ends[topic], strict=False)
            ]
            for topic in topics
        }

    def journal_start(self) -> int:
        return self.starts([self.cluster.journal])[self.cluster.journal][0]

    def journal_end(self, *, committed: bool = True) -> int:
        return self.ends([self.cluster.journal], committed=committed)[self.cluster.journal][0]

    def truncate_journal(self, before: int) -> None:
        place = TopicPartition(self.cluster.journal, 0, before)
        answers = self.ask(
            lambda client, timeout: client.delete_records([place], request_timeout=timeout)
        )
        if answers[place].low_watermark < before:
            raise BrokerError(f"Kafka did not delete the records of {place.topic} before {before}")

    def members(self, role: ElectedRole) -> Members:
        group = self.cluster.group_of(role)
        found = self.ask(describing_group(group), [KafkaError.GROUP_ID_NOT_FOUND])[group]
        members = [] if isinstance(found, KafkaError) else found.members
        leader = next((m.client_id for m in members if m.assignment.topic_partitions), None)
        return Members(leader, sorted(m.client_id for m in members if m.client_id != leader))

    def input_offsets(self) -> Offsets:
        """Return the input group's offsets, or the start of a partition that has none."""
        offsets = self.starts(self.cluster.inputs)

        def attempt(timeout: float) -> Offsets:
            for place in self._group.committed(partitions(offsets), timeout):
                if place.error:
                    raise failure(place.error)
                if place.offset >= 0:
                    offsets[place.topic][place.partition] = place.offset
            return offsets

        return self._retrying(attempt)

    @cached_property
    def _group(self) -> Consumer:
        """A consumer to ask for the group's offsets.

        If the admin client is asked for them as a broker restarts, it hangs or crashes.
        """
        return self.cluster.consumer({"isolation.level": "read_uncommitted"})

    def _offsets(
        self, topics: list[str], which: OffsetSpec, *, committed: bool = True, lowest: int = 0
    ) -> Offsets:
        offsets = {topic: [0] * count for topic, count in self.layout(topics).partitions.items()}
        level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED

        def request(client: AdminClient, timeout: float) -> Mapping[TopicPartition, Future[Any]]:
            wanted = dict.fromkeys(partitions(offsets), which)
            return client.list_offsets(wanted, isolation_level=level, request_timeout=timeout)

        def attempt(timeout: float) -> Offsets:
            for place, answer in _Sent(self.client, request, timeout).wait().items():
                # For a leader that it cannot reach, librdkafka gives -1001 and no error.
                if answer.offset < lowest:
                    name = f"{place.topic}:{place.partition}"
                    raise BrokerError(f"Kafka: the leader of {name} does not answer")
                offsets[place.topic][place.partition] = answer.offset
            return offsets

        return self._retrying(attempt)

    def _retrying(self, attempt: Callable[[float], Answer]) -> Answer:
        """Repeat `attempt` for as long as a failover takes, or less if no broker answers at all."""
        started, patience, waited = time.monotonic(), DEADLINE, 0.0
        while True:
            try:
                with translated():
                    return attempt(ATTEMPT_SECONDS + waited / 4)
            except BrokerError as error:
                kind, cause = type(error), str(error)
            if self._reconnect():
                patience = FAILOVER_SECONDS
            time.sleep(PAUSE_SECONDS)
            waited = time.monotonic() - started
            if waited + ATTEMPT_SECONDS > patience or kind is UnsupportedError:
                raise kind(cause)

    def _reconnect(self) -> bool:
        """Replace the clients, and say whether any broker answers.

        A client goes on asking the broker that it asked last, for minutes after that has died.
        Call this outside `except`: the client's errors never free the one that is being handled,
        whose traceback holds the old client and its threads.
        """
        vars(self).pop("_group", None)
        self.client = self.cluster.admin()
        with suppress(KafkaException):
            return bool(self.cluster.discover(self.client, ATTEMPT_SECONDS))
        return False


class _Sent:
    """A request on its way. It keeps its client alive, which another thread may replace."""

    @translated()
    def __init__(self, client: AdminClient, request: Request[Any], timeout: float) -> None:
        client.poll(0)  # or its log lines pile up
        self._client, self._futures = client, request(client, timeout)

    def wait(self, expected: Container[int] = ()) -> dict[Any, Any]:
        results = {}
        for key, future in self._futures.items():
            # Raised, an error would form a cycle with its future, and keep the client's threads.
            try:
                raised = future.exception(FAILOVER_SECONDS)
            except TimeoutError:
                raise BrokerError("Kafka did not answer in time") from None
            if raised is None:
                results[key] = future.result()
            elif not isinstance(raised, KafkaException):
                raise BrokerError(f"Kafka's answer is incomplete: {raised}")
            elif raised.args[0].code() in expected:
                results[key] = raised.args[0]
            else:
                raise failure(raised.args[0])
        return results


def describing(topics: list[str], *, with_acls: bool = False) -> Request[str]:
    return lambda client, timeout: client.describe_topics(
        TopicCollection(topics), include_authorized_operations=with_acls, request_timeout=timeout
    )


def describing_group(group: str, *, with_acls: bool = False) -> Request[str]:
    return lambda client, timeout: client.describe_consumer_groups(
        [group], include_authorized_operations=with_acls, request_timeout=timeout
    )


def _layout(descriptions: dict[str, Any]) -> TopicLayout:
    return TopicLayout(
        {topic: str(about.topic_id) for topic, about in descriptions.items()},
        {topic: len(about.partitions) for topic, about in descriptions.items()},
    )


def partitions(offsets: Offsets) -> list[TopicPartition]:
    return [
        TopicPartition(topic, partition, offset)
        for topic, each in offsets.items()
        for partition, offset in enumerate(each)
    ]


def distance(offsets: Offsets, ends: Offsets) -> int:
    """Count the offsets between the two. Transaction markers count, as in lag tools."""
    return sum(
        max(end - offset, 0)
        for topic, each in offsets.items()
        for offset, end in zip(each, ends[topic], strict=False)
    )
