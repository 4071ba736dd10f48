"""The ACLs that each use of a service needs, and which of them a client lacks."""

from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Literal

from confluent_kafka import KafkaError, KafkaException, TopicCollection

from trustream.errors import TrustreamError
from trustream.kafka.admin import Admin
from trustream.kafka.cluster import DEADLINE, Cluster
from trustream.kafka.errors import DENIALS, Acl, BrokerError, failure, lacking
from trustream.kafka.handshake import reach

Use = Literal["run", "server", "topics", "publish", "record", "status", "consumer"]


def access_of(cluster: Cluster, use: Use = "run") -> list[Acl]:
    """Kafka lets whoever may read, write or delete also describe."""
    journal, profiles = cluster.journal, cluster.profiles
    written = [cluster.predictions, profiles, cluster.dead_letters, journal]
    offices = [cluster.office("learner"), cluster.office("refresher")]
    groups = [*offices, cluster.input_group]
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
            *_each("transactional-id", offices, "Write"),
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


def check_access(admin: Admin, acls: list[Acl]) -> dict[str, int | None]:
    """Log in, and name every ACL that is lacking, before the work that needs it comes up.

    Returns the partitions of each topic, or None where it does not exist. A transactional id
    cannot be tried without fencing its holder, so it is left for the takeover.
    """
    reach(admin.cluster)
    topics = list(dict.fromkeys(acl.name for acl in acls if acl.kind == "topic"))
    asked = admin.client.describe_topics(
        TopicCollection(topics), include_authorized_operations=True, request_timeout=DEADLINE
    )
    found = {topic: _outcome(answer) for topic, answer in asked.items()}
    lacks = [a for a in acls if a.kind == "topic" and _denies(found[a.name], a.operation)]
    if admin.cluster.properties:
        lacks += _lacking_groups(admin, [acl for acl in acls if acl.kind == "group"])
    if lacks:
        raise lacking(lacks)
    return {
        topic: None if isinstance(about, KafkaError) else len(about.partitions)
        for topic, about in found.items()
    }


def require(admin: Admin, acls: list[Acl]) -> None:
    """As `check_access`, for those who create no topic."""
    for topic, partitions in check_access(admin, acls).items():
        if not partitions:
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
    """A coordinator that is still loading cannot say. It refuses the group's first use instead."""
    lacks = []
    for acl in acls:
        asked = admin.client.describe_consumer_groups(
            [acl.name], include_authorized_operations=True, request_timeout=DEADLINE
        )
        with suppress(BrokerError):
            lacks += [acl] if _denies(_outcome(asked[acl.name]), acl.operation) else []
    return lacks


def _outcome(answer: Future[Any]) -> Any:
    """A description, or the error which says that there is none for us."""
    try:
        return answer.result(2 * DEADLINE)
    except TimeoutError:
        raise BrokerError("Kafka did not answer in time") from None
    except KafkaException as raised:
        error = raised.args[0]
        if error.code() in (*DENIALS, KafkaError.UNKNOWN_TOPIC_OR_PART):
            return error
        raise failure(error) from None


def _denies(outcome: Any, operation: str) -> bool:
    if isinstance(outcome, KafkaError):
        # Any other operation would have let us describe it. Of this one we cannot tell.
        return outcome.code() in DENIALS and operation != "DescribeConfigs"
    allowed = outcome.authorized_operations  # some brokers do not say
    names = {each.name.replace("_", "") for each in allowed or ()}
    return bool(names) and not names & {operation.upper(), "ALL"}
