"""Questions to the brokers about topics, offsets and groups."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from trustream.kafka.cluster import DEADLINE, Cluster, Office, Offsets
from trustream.kafka.errors import translated


class Layout(NamedTuple):
    """Some topics as they are now. One that is deleted and created again gets another id."""

    ids: dict[str, str]
    partitions: dict[str, int]


class Members(NamedTuple):
    leader: str | None
    standbys: list[str]


class Admin:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.client = cluster.admin()

    def layout(self, topics: list[str]) -> Layout:
        return self.ask_layout(topics)()

    @translated()
    def ask_layout(self, topics: list[str]) -> Callable[[], Layout]:
        """Returns what waits for the answer."""
        self.client.poll(0)  # or its log lines pile up
        asked = self.client.describe_topics(TopicCollection(topics), request_timeout=DEADLINE)

        @translated()
        def answer() -> Layout:
            found = {topic: answer.result() for topic, answer in asked.items()}
            return Layout(
                {topic: str(about.topic_id) for topic, about in found.items()},
                {topic: len(about.partitions) for topic, about in found.items()},
            )

        return answer

    def starts(self, topics: list[str]) -> Offsets:
        return self._offsets(topics, OffsetSpec.earliest())

    def ends(self, topics: list[str], *, committed: bool = True) -> Offsets:
        """`committed` ends lie before the first record of any open transaction."""
        return self._offsets(topics, OffsetSpec.latest(), committed)

    def offsets_at(self, topics: list[str], time: float) -> Offsets:
        """Those of the first records whose Kafka time is `time` or later, or else the ends."""
        ends = self.ends(topics)
        found = self._offsets(topics, OffsetSpec.for_timestamp(max(int(time * 1000), 0)))
        return {
            topic: [
                end if at < 0 else at for at, end in zip(found[topic], ends[topic], strict=False)
            ]
            for topic in topics
        }

    def journal_start(self) -> int:
        return self.starts([self.cluster.journal])[self.cluster.journal][0]

    def journal_end(self, *, committed: bool = True) -> int:
        return self.ends([self.cluster.journal], committed=committed)[self.cluster.journal][0]

    @translated()
    def truncate_journal(self, before: int) -> None:
        place = TopicPartition(self.cluster.journal, 0, before)
        for answer in self.client.delete_records([place], request_timeout=DEADLINE).values():
            answer.result()

    @translated()
    def members(self, office: Office) -> Members:
        group = self.cluster.office(office)
        asked = self.client.describe_consumer_groups([group], request_timeout=DEADLINE)
        try:
            members = asked[group].result().members
        except KafkaException as error:
            if error.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND:
                raise
            members = []
        leader = next((m.client_id for m in members if m.assignment.topic_partitions), None)
        return Members(leader, sorted(m.client_id for m in members if m.client_id != leader))

    @translated()
    def input_offsets(self) -> Offsets:
        """How far the learner has committed. A partition that it has not read is at its start."""
        offsets = self.starts(self.cluster.inputs)
        for place in self._group.committed(partitions(offsets), DEADLINE):
            if place.offset >= 0:
                offsets[place.topic][place.partition] = place.offset
        return offsets

    @cached_property
    def _group(self) -> Consumer:
        """Asked for a group's offsets as a broker restarts, the admin client hangs or crashes."""
        return self.cluster.consumer({"isolation.level": "read_uncommitted"})

    @translated()
    def _offsets(self, topics: list[str], which: OffsetSpec, committed: bool = True) -> Offsets:
        offsets = {topic: [0] * count for topic, count in self.layout(topics).partitions.items()}
        level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        asked = self.client.list_offsets(
            dict.fromkeys(partitions(offsets), which),
            isolation_level=level,
            request_timeout=DEADLINE,
        )
        for place, answer in asked.items():
            offsets[place.topic][place.partition] = answer.result().offset
        return offsets


def partitions(offsets: Offsets) -> list[TopicPartition]:
    return [
        TopicPartition(topic, partition, offset)
        for topic, each in offsets.items()
        for partition, offset in enumerate(each)
    ]


def distance(offsets: Offsets, ends: Offsets) -> int:
    """How many offsets lie between the two. Transaction markers count, as they do in lag tools."""
    return sum(
        max(end - offset, 0)
        for topic, each in offsets.items()
        for offset, end in zip(each, ends[topic], strict=False)
    )
