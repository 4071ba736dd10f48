"""The topics of a service."""

import logging
import time
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    ConfigResource,
    NewTopic,
    ResourceType,
)

from trustream.errors import TrustreamError
from trustream.kafka.access import Use, access_of, check_access, no_topic
from trustream.kafka.admin import Admin
from trustream.kafka.cluster import DEADLINE, MAX_MESSAGE_BYTES, Cluster
from trustream.kafka.errors import DENIALS, Acl, BrokerError, translated

HOUR_MS = 3_600_000
REPLICAS = 3
KAFKA_MESSAGE_BYTES = 1_048_588  # its default, which a cluster may have lowered

logger = logging.getLogger(__name__)


class Topic(NamedTuple):
    name: str
    partitions: int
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
        Topic(cluster.events, partitions, {}, {}),
        Topic(cluster.predictions, partitions, {}, {}),
        Topic(cluster.profiles, partitions, compact, clean),
        Topic(cluster.dead_letters, 1, {}, {}),
        Topic(cluster.journal, 1, keep_all, roll),
    ]


@translated()
def ensure_topics(admin: Admin, partitions: int, use: Use = "run") -> list[str]:
    """Create those of our topics that `use` misses, and check the others. Returns the new ones."""
    acls = access_of(admin.cluster, use)
    found = check_access(admin, acls)
    ours = {topic.name: topic for topic in topics_of(admin.cluster, partitions)}
    missing = [name for name, count in found.items() if not count]
    for name in missing:
        if name not in ours:
            raise no_topic(admin.cluster, name)
    created = [name for name in missing if _create(admin, ours[name])]
    _await(admin, missing)
    for name, count in found.items():
        if count and Acl("topic", name, "DescribeConfigs") in acls:
            _check(admin, ours[name], count)
    return created


def _create(admin: Admin, topic: Topic) -> bool:
    replicas = min(len(admin.client.list_topics(topic.name, DEADLINE).brokers), REPLICAS)
    config = topic.config | {"min.insync.replicas": str(max(replicas - 1, 1))}
    new = NewTopic(topic.name, topic.partitions, replicas, config=config)
    try:
        admin.client.create_topics([new], request_timeout=DEADLINE)[topic.name].result()
    except KafkaException as error:
        if error.args[0].code() in DENIALS:
            raise TrustreamError(
                f"there is no topic {topic.name}, and this user lacks Create on it."
                " Create the topics of `trustream topics --print`, or correct --prefix."
            ) from None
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
    if int(found["max.message.bytes"]) < MAX_MESSAGE_BYTES:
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
