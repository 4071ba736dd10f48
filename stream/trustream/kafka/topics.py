"""Defines a service's topics, creates those that are missing, and checks the others."""

import json
import logging
import shlex
from typing import Any, NamedTuple

from confluent_kafka import KafkaError
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    ConfigResource,
    NewTopic,
    ResourceType,
    TopicDescription,
)

from trustream.errors import TrustreamError
from trustream.kafka.access import NOT_FOR_US, Use, access_of, check_access, denies, no_topic
from trustream.kafka.admin import Admin, describing
from trustream.kafka.cluster import DEADLINE, MAX_MESSAGE_BYTES, Cluster
from trustream.kafka.errors import DENIALS, NEEDS_KAFKA, Acl, BrokerError

HOUR_MS = 3_600_000
REPLICAS = 3
KAFKA_MESSAGE_BYTES = 1_048_588  # its default, which a cluster may have lowered
MIN_IN_SYNC = "min.insync.replicas"
NO_TOPIC_ID = "A" * 22

logger = logging.getLogger(__name__)


class Topic(NamedTuple):
    name: str
    partitions: int
    required: dict[str, str]
    """Settings without which Kafka would delete what the service needs. It does not start."""
    erasure: dict[str, int]
    """Settings that bound how long deleted records stay on the brokers' disks."""

    @property
    def safe(self) -> dict[str, str]:
        """Settings without which Kafka may drop records that it acknowledged."""
        usual = {"cleanup.policy": "delete", "unclean.leader.election.enable": "false"}
        return usual | self.required

    def config(self, replicas: int) -> dict[str, str]:
        """Return the settings to create it with. A write needs a majority of the replicas."""
        limits = {"max.message.bytes": KAFKA_MESSAGE_BYTES, MIN_IN_SYNC: replicas // 2 + 1}
        return self.safe | {key: str(value) for key, value in (self.erasure | limits).items()}


def topics_of(cluster: Cluster, partitions: int = 1) -> list[Topic]:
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


def ensure_topics(admin: Admin, partitions: int, use: Use = "run") -> list[str]:
    """Create those of our topics that `use` misses, and refuse those that it cannot work with.

    Returns the new ones.
    """
    acls = access_of(admin.cluster, use)
    found = check_access(admin, acls)
    ours = {topic.name: topic for topic in topics_of(admin.cluster, partitions)}
    missing = [name for name, about in found.items() if not about]
    for name in missing:
        if name not in ours:
            raise no_topic(admin.cluster, name)
    created = [name for name in missing if _create(admin, ours[name])]
    if missing:
        admin.ends(missing)  # brokers learn of a topic a moment after it is created
    if use != "publish" and NO_TOPIC_ID in admin.layout(list(found)).ids.values():
        raise TrustreamError(
            f"these brokers give no topic ids, so a recreated topic would go unnoticed."
            f" {NEEDS_KAFKA}"
        )
    for name, about in found.items():
        if about and Acl("topic", name, "DescribeConfigs") in acls:
            _check(admin, ours[name], len(about.partitions))
    return created


def unsafe_topics(admin: Admin) -> dict[str, str]:
    """Return each of our topics that may lose records, with why and the commands that mend it."""
    ours = {topic.name: topic for topic in topics_of(admin.cluster)}
    brokers, unsafe = admin.brokers(), {}
    wanted = admin.cluster.replicas or min(len(brokers), REPLICAS)
    for name, about in admin.ask(describing(list(ours), with_acls=True), NOT_FOR_US).items():
        if isinstance(about, KafkaError):
            continue
        # The service needs no ACL for the settings of the events topic.
        found = {} if denies(about, "DescribeConfigs") else _settings(admin, name)
        replicas = min(len(partition.replicas) for partition in about.partitions)
        changes = _differences(ours[name].safe, found)
        if int(found.get(MIN_IN_SYNC, REPLICAS)) < min(max(replicas, wanted), 2):
            changes[MIN_IN_SYNC] = "2"
        faults, commands = [f"{key}={found[key]}" for key in changes], []
        if replicas < wanted:
            faults.insert(0, f"{replicas} of {wanted} replicas")
            commands.append(_reassignment(admin.cluster, about, brokers, wanted))
        if changes:
            commands.append(_alteration(admin.cluster, name, changes))
        if faults:
            unsafe[name] = (
                f"{name} has {', '.join(faults)}, so Kafka may lose its records."
                f" Mend it with: {' && '.join(commands)}"
            )
    return unsafe


def _create(admin: Admin, topic: Topic) -> bool:
    """Create a topic with as many replicas as are wanted, or wait. False if another process did.

    Only live brokers are listed, but Kafka also places replicas on those that are down. So its
    refusal tells how many brokers it has.
    """
    chosen = admin.cluster.replicas
    fewest = chosen or _fewest_replicas(admin)
    for replicas in range(chosen or REPLICAS, fewest - 1, -1):
        error = _request_creation(admin, topic, replicas)
        if not error or error.code() == KafkaError.TOPIC_ALREADY_EXISTS:
            return not error
        if error.code() in DENIALS:
            raise TrustreamError(
                f"there is no topic {topic.name}, and this user lacks Create on it."
                " Create the topics of `trustream topics --print`, or correct --prefix."
            )
    raise BrokerError(
        f"too few brokers are up to create {topic.name} with {fewest} replicas."
        " Start the others, or lower service.replicas"
    )


def _request_creation(admin: Admin, topic: Topic, replicas: int) -> KafkaError | None:
    new = NewTopic(topic.name, topic.partitions, replicas, config=topic.config(replicas))
    return admin.ask(
        lambda client, _: client.create_topics([new], request_timeout=DEADLINE),
        (*DENIALS, KafkaError.TOPIC_ALREADY_EXISTS, KafkaError.INVALID_REPLICATION_FACTOR),
    )[topic.name]


def _fewest_replicas(admin: Admin) -> int:
    """Return how many replicas a new topic needs at least.

    Kafka's setting for its own transaction log also counts brokers that have never started.
    """
    brokers = admin.brokers()
    if len(brokers) >= REPLICAS:
        return REPLICAS
    found = _settings(admin, str(brokers[0]), ResourceType.BROKER)
    internal = int(found.get("transaction.state.log.replication.factor", 1))
    return min(max(internal, len(brokers)), REPLICAS)


def _check(admin: Admin, topic: Topic, partitions: int) -> None:
    """Raise if an existing topic lacks a required setting, and warn of lesser faults."""
    found = _settings(admin, topic.name, may_be_denied=False)
    changes = _differences(topic.required, found)
    if int(found.get("max.message.bytes", MAX_MESSAGE_BYTES)) < MAX_MESSAGE_BYTES:
        changes["max.message.bytes"] = str(KAFKA_MESSAGE_BYTES)
    needs = [f"{key}={value}" for key, value in changes.items()]
    mend = f"Mend it with: {_alteration(admin.cluster, topic.name, changes)}"
    if topic.name == admin.cluster.journal and partitions != 1:
        needs.append("exactly one partition")
        mend = "Delete it, or choose another --prefix."
    if needs:
        raise TrustreamError(
            f"the topic {topic.name} needs {', '.join(needs)}, or records would be lost. {mend}"
        )
    if unknown := [key for key in topic.config(REPLICAS) if key not in found]:
        logger.warning("%s cannot be checked for %s.", topic.name, ", ".join(unknown))
    for key, most in topic.erasure.items():
        if int(found.get(key, most)) > most:
            logger.warning("%s has %s above %d, which delays erasure.", topic.name, key, most)


def _settings(
    admin: Admin, name: str, kind: Any = ResourceType.TOPIC, *, may_be_denied: bool = True
) -> dict[str, str]:
    """Return the settings of a topic or a broker, as far as this user may see them."""
    resource = ConfigResource(kind, name)
    entries = admin.ask(
        lambda client, timeout: client.describe_configs([resource], request_timeout=timeout),
        DENIALS if may_be_denied else (),
    )[resource]
    if isinstance(entries, KafkaError):
        return {}
    return {key: entry.value for key, entry in entries.items() if entry.value is not None}


def _differences(wanted: dict[str, str], found: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in wanted.items() if found.get(key, value) != value}


def _alteration(cluster: Cluster, topic: str, changes: dict[str, str]) -> str:
    listed = ",".join(f"{key}={value}" for key, value in changes.items())
    return f"{_tool(cluster, 'configs')} --alter --topic {topic} --add-config {listed}"


def _reassignment(cluster: Cluster, about: TopicDescription, brokers: list[int], count: int) -> str:
    """Return the command that adds replicas, spread over the brokers."""
    plan = []
    for partition in about.partitions:
        turn, held = partition.id % len(brokers), [node.id for node in partition.replicas]
        replicas = list(dict.fromkeys([*held, *brokers[turn:], *brokers]))[: max(count, len(held))]
        plan.append({"topic": about.name, "partition": partition.id, "replicas": replicas})
    text = shlex.quote(json.dumps({"version": 1, "partitions": plan}, separators=(",", ":")))
    tool = _tool(cluster, "reassign-partitions")
    return f"echo {text} > replicas.json && {tool} --execute --reassignment-json-file replicas.json"


def _tool(cluster: Cluster, name: str) -> str:
    return f"kafka-{name}.sh --bootstrap-server {shlex.quote(cluster.servers)}"
