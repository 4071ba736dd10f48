"""The topics of a service, and the access that it needs."""

import logging
import time
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    ClusterMetadata,
    ConfigResource,
    NewTopic,
    ResourceType,
)

from trustream.errors import TrustreamError
from trustream.kafka.admin import Admin
from trustream.kafka.cluster import DEADLINE, MAX_MESSAGE_BYTES, Cluster
from trustream.kafka.errors import BrokerError, translated

HOUR_MS = 3_600_000
REPLICAS = 3
KAFKA_MESSAGE_BYTES = 1_048_588  # its default, which a cluster may have lowered

logger = logging.getLogger(__name__)


class Topic(NamedTuple):
    name: str
    partitions: int
    operations: tuple[str, ...]
    required: dict[str, str]
    """Settings without which Kafka would delete what is still needed."""
    erasure: dict[str, int]
    """Settings that bound how long deleted records stay on the brokers' disks."""

    @property
    def config(self) -> dict[str, str]:
        chosen = self.required | self.erasure | {"max.message.bytes": KAFKA_MESSAGE_BYTES}
        return {key: str(value) for key, value in chosen.items()}


def topics_of(cluster: Cluster, partitions: int) -> list[Topic]:
    keep_all = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
    compact = {"cleanup.policy": "compact"}
    roll = {"segment.ms": HOUR_MS}
    clean = roll | {"max.compaction.lag.ms": 24 * HOUR_MS}
    return [
        Topic(cluster.events, partitions, ("Read",), {}, {}),
        Topic(cluster.predictions, partitions, ("Write",), {}, {}),
        Topic(cluster.profiles, partitions, ("Read", "Write"), compact, clean),
        Topic(cluster.dead_letters, 1, ("Write",), {}, {}),
        Topic(cluster.journal, 1, ("Read", "Write", "Delete"), keep_all, roll),
    ]


def access_of(cluster: Cluster) -> list[tuple[str, str, tuple[str, ...]]]:
    """The ACLs of `trustream run`: a kind of resource, its name, and the operations."""
    offices = [cluster.office("learner"), cluster.office("refresher")]
    return [
        *(("topic", t.name, (*t.operations, "DescribeConfigs")) for t in topics_of(cluster, 1)),
        *(("group", group, ("Read",)) for group in [*offices, cluster.input_group]),
        *(("transactional-id", office, ("Write",)) for office in offices),
    ]


@translated()
def ensure_topics(admin: Admin, partitions: int) -> list[str]:
    """Create the topics that are missing, and check them all. Returns the names of the new ones."""
    topics = topics_of(admin.cluster, partitions)
    present = _present(admin)
    replicas = min(len(present.brokers), REPLICAS)
    created = [
        t.name for t in topics if t.name not in present.topics and _create(admin, t, replicas)
    ]
    _await(admin, [topic.name for topic in topics if topic.name not in present.topics])
    for topic in topics:
        if topic.name in present.topics:
            _check(admin, topic, len(present.topics[topic.name].partitions))
    return created


def require_journal(admin: Admin) -> None:
    if admin.cluster.journal not in _present(admin).topics:
        raise TrustreamError(f"there is no topic {admin.cluster.journal}. Is --prefix right?")


def _present(admin: Admin) -> ClusterMetadata:
    try:
        return admin.client.list_topics(timeout=DEADLINE)
    except KafkaException as error:
        cause = error.args[0].str()
        raise BrokerError(f"Kafka does not answer at {admin.cluster.servers} ({cause})") from None


def _create(admin: Admin, topic: Topic, replicas: int) -> bool:
    config = topic.config | {"min.insync.replicas": str(max(replicas - 1, 1))}
    new = NewTopic(topic.name, topic.partitions, replicas, config=config)
    try:
        admin.client.create_topics([new], request_timeout=DEADLINE)[topic.name].result()
    except KafkaException as error:
        if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise
        return False
    return True


def _await(admin: Admin, new: list[str]) -> None:
    """Brokers learn of a topic a moment after it is created."""
    deadline = time.monotonic() + DEADLINE
    while new:
        try:
            admin.ends(new)
            return
        except BrokerError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _check(admin: Admin, topic: Topic, partitions: int) -> None:
    resource = ConfigResource(ResourceType.TOPIC, topic.name)
    entries = admin.client.describe_configs([resource], request_timeout=DEADLINE)[resource].result()
    found = {key: entry.value for key, entry in entries.items()}
    needs = [f"{key}={value}" for key, value in topic.required.items() if found[key] != value]
    if "Write" in topic.operations and int(found["max.message.bytes"]) < MAX_MESSAGE_BYTES:
        needs.append(f"max.message.bytes={MAX_MESSAGE_BYTES} or more")
    if topic.name == admin.cluster.journal and partitions != 1:
        needs.append("exactly one partition")
    if needs:
        raise TrustreamError(
            f"the topic {topic.name} needs {', '.join(needs)}, or records would be lost."
            " Change it, or choose another --prefix."
        )
    for key, most in topic.erasure.items():
        if int(found[key]) > most:
            logger.warning("%s has %s above %d, which delays erasure.", topic.name, key, most)
