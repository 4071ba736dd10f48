"""Sorts the client's errors into those that may pass and those that need an operator."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException

from trustream.errors import TrustreamError

GRANT = "`trustream topics --print` lists the ACLs to grant."
DENIALS = {
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "IdempotentWrite on the cluster, or Write on a topic",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "an ACL on a group",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "an ACL on a topic",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: "Write on its role's transactional-id",
}
NEEDS_AN_OPERATOR = {
    **{code: f"This user lacks {what}. {GRANT}" for code, what in DENIALS.items()},
    **dict.fromkeys(
        [KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG],
        "Create the topics of `trustream topics --print` yourself.",
    ),
    KafkaError.INVALID_SESSION_TIMEOUT: "Set service.session_timeout within the broker's limits.",
    KafkaError.INVALID_TRANSACTION_TIMEOUT: "Allow a transaction.max.timeout.ms of a minute.",
    KafkaError.MSG_SIZE_TOO_LARGE: "Raise max.message.bytes on the topic.",
    KafkaError.RECORD_LIST_TOO_LARGE: "Raise segment.bytes on the topic.",
    KafkaError.INVALID_RECORD: "Take compaction or record validation off the topic.",
    KafkaError.INVALID_TIMESTAMP: "Correct this machine's clock.",
    KafkaError.TOPIC_EXCEPTION: "Choose another --prefix.",
    KafkaError.INVALID_GROUP_ID: "Choose another --prefix.",
    KafkaError.INCONSISTENT_GROUP_PROTOCOL: "Another program uses our group: change --prefix.",
    KafkaError.INVALID_PARTITIONS: "Set service.partitions within the broker's limits.",
    KafkaError.UNSUPPORTED_COMPRESSION_TYPE: "Choose another compression.type.",
    KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT: "Raise message.format.version on the topic.",
}
UNSUPPORTED = (
    KafkaError._UNSUPPORTED_FEATURE,
    KafkaError.UNSUPPORTED_VERSION,
    KafkaError.INVALID_REQUEST,
)
NEEDS_KAFKA = "trustream needs the transactions and topic ids of Apache Kafka 2.8 or later."


class Acl(NamedTuple):
    kind: str
    name: str
    operation: str


class BrokerError(TrustreamError):
    """Kafka did not do what was asked, or did not say. The service starts its work afresh."""


class OffsetGoneError(BrokerError):
    """The next record to read is not in its partition."""


class UnsupportedError(BrokerError):
    """The broker lacks a feature. This is permanent only if new clients are told so too.

    librdkafka assumes the features of a very old broker where a connection broke at its start.
    """


def failure(error: KafkaError) -> TrustreamError:
    """Return a `BrokerError` if the cause may pass, and else an error that says what to do."""
    if error.code() in NEEDS_AN_OPERATOR:
        return TrustreamError(f"Kafka refused: {error.str()}. {NEEDS_AN_OPERATOR[error.code()]}")
    if error.code() in UNSUPPORTED:
        return UnsupportedError(f"Kafka refused: {error.str()}. {NEEDS_KAFKA}")
    if error.code() == KafkaError._AUTO_OFFSET_RESET:
        return OffsetGoneError(f"Kafka: {error.str()}")
    return BrokerError(f"Kafka: {error.str()}")


def raise_if_permanent(error: KafkaError | None) -> None:
    if error and not isinstance(refusal := failure(error), BrokerError):
        raise refusal


def lacking(acls: Iterable[Acl]) -> TrustreamError:
    listed = ", ".join(f"{acl.operation} on {acl.kind} {acl.name}" for acl in acls)
    return TrustreamError(f"Kafka refused: this user lacks {listed}. {GRANT}")


@contextmanager
def translated(*needed: Acl) -> Iterator[None]:
    """Raise our errors for the client's. Kafka does not name a denied ACL, so `needed` may."""
    try:
        yield
    except (KafkaException, KafkaError) as raised:  # type: ignore[misc]
        # A fatal error that the client meets in `flush` or `poll` can come unwrapped.
        error = raised if isinstance(raised, KafkaError) else raised.args[0]
        raise (lacking(needed) if needed and error.code() in DENIALS else failure(error)) from None
