"""Lists the ACLs that each use of a service needs, and finds those that a client lacks."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Literal

from confluent_kafka import KafkaError
from confluent_kafka.admin import TopicDescription  # type: ignore[attr-defined]

from trustream.errors import TrustreamError
from trustream.kafka.admin import Admin, describing, describing_group
from trustream.kafka.cluster import Cluster
from trustream.kafka.errors import DENIALS, Acl, BrokerError, lacking
from trustream.kafka.handshake import reach

Use = Literal["run", "server", "topics", "publish", "record", "status", "consumer"]
NOT_FOR_US = (*DENIALS, KafkaError.UNKNOWN_TOPIC_OR_PART)
"""The errors which say that there is no description for this user."""


def access_of(cluster: Cluster, use: Use = "run") -> list[Acl]:
    """Return the ACLs of one use. Kafka lets whoever may read, write or delete also describe."""
    journal, profiles = cluster.journal, cluster.profiles
    written = [cluster.predictions, profiles, cluster.dead_letters, journal]
    roles = [cluster.group_of("learner"), cluster.group_of("refresher")]
    groups = [*roles, cluster.input_group]
    # A reader joins no group, but its client looks for the group's coordinator all the same.
    reader = _each("group", [cluster.input_group], "Describe")
    configs = _each("topic", written, "DescribeConfigs")
    return {
        "run": [
            *_each("topic", [*cluster.inputs, profiles, journal], "Read"),
            *_each("topic", written, "Write"),
            *_each("topic", [journal], "Delete"),
            *configs,
            *_each("group", groups, "Read"),
            *_each("transactional-id", roles, "Write"),
        ],
        "server": _each("topic", [profiles, journal], "Read") + reader,
        "topics": _each("topic", [*cluster.inputs, *written], "Describe") + configs,
        "publish": _each("topic", [cluster.events], "Write"),
        "record": _each("topic", [journal], "Read") + reader,
        "status": (
            _each("topic", [*cluster.inputs, journal], "Describe")
            + _each("group", groups, "Describe")
        ),
        "consumer": _each("topic", [cluster.predictions, profiles, cluster.dead_letters], "Read"),
    }[use]


def check_access(admin: Admin, acls: list[Acl]) -> dict[str, TopicDescription | None]:
    """Log in, and name every ACL that is lacking, before the work that needs it comes up.

    Returns the description of each topic, or None where it does not exist. A transactional id
    cannot be tried without fencing its holder, so it is left for the takeover.
    """
    reach(admin.cluster)
    topics = list(dict.fromkeys(acl.name for acl in acls if acl.kind == "topic"))
    found = admin.ask(describing(topics, with_acls=True), NOT_FOR_US)
    lacks = [a for a in acls if a.kind == "topic" and denies(found[a.name], a.operation)]
    if admin.cluster.properties:
        lacks += _lacking_groups(admin, [acl for acl in acls if acl.kind == "group"])
    if lacks:
        raise lacking(lacks)
    return {name: None if isinstance(about, KafkaError) else about for name, about in found.items()}


def require(admin: Admin, acls: list[Acl]) -> None:
    """Do as `check_access`, and also raise if a topic does not exist."""
    for topic, about in check_access(admin, acls).items():
        if not about:
            raise no_topic(admin.cluster, topic)


def no_topic(cluster: Cluster, topic: str) -> TrustreamError:
    if topic in cluster.sources:
        return TrustreamError(
            f"there is no topic {topic}, which [[sources]] names. Correct the name, or create it:"
            " trustream creates only its own topics."
        )
    return TrustreamError(f"there is no topic {topic}. Is --prefix right?")


def _each(kind: str, names: Iterable[str], operation: str) -> list[Acl]:
    return [Acl(kind, name, operation) for name in names]


def _lacking_groups(admin: Admin, acls: list[Acl]) -> list[Acl]:
    """Return the group ACLs that are denied.

    If a coordinator cannot say, it refuses the group's first use instead.
    """
    lacks, expected = [], (*NOT_FOR_US, KafkaError.GROUP_ID_NOT_FOUND)
    with suppress(BrokerError):
        for acl in acls:
            found = admin.ask(describing_group(acl.name, with_acls=True), expected)[acl.name]
            lacks += [acl] if denies(found, acl.operation) else []
    return lacks


def denies(outcome: Any, operation: str) -> bool:
    """Whether a description with ACLs, or the error in its place, rules out this operation."""
    if isinstance(outcome, KafkaError):
        # Any other operation would have let us describe it. Of this one we cannot tell.
        return outcome.code() in DENIALS and operation != "DescribeConfigs"
    allowed = outcome.authorized_operations  # some brokers do not say
    names = {each.name.replace("_", "") for each in allowed or ()}
    return bool(names) and not names & {operation.upper(), "ALL"}
