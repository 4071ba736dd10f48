"""The client's errors, sorted into those that may pass and those that need an operator."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException

from trustream.errors import TrustreamError

NEEDS_AN_OPERATOR = {
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: "Grant the ACLs of `trustream topics --print`.",
    KafkaError.GROUP_AUTHORIZATION_FAILED: "Grant the ACLs of `trustream topics --print`.",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "Grant the ACLs of `trustream topics --print`.",
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: (
        "Grant the ACLs of `trustream topics --print`."
    ),
    KafkaError.POLICY_VIOLATION: "Create the topics of `trustream topics --print` yourself.",
    KafkaError.INVALID_SESSION_TIMEOUT: "Set service.session_timeout within the broker's limits.",
    KafkaError.INVALID_TRANSACTION_TIMEOUT: "Allow a transaction.max.timeout.ms of a minute.",
    KafkaError.MSG_SIZE_TOO_LARGE: "Raise max.message.bytes on the topic.",
}


class BrokerError(TrustreamError):
    """Kafka did not do what was asked, or did not say. The service starts its work afresh."""


class OffsetGoneError(BrokerError):
    """The next record to read is not in its partition."""


def failure(error: KafkaError) -> TrustreamError:
    if error.code() in NEEDS_AN_OPERATOR:
        return TrustreamError(f"Kafka refused: {error.str()}. {NEEDS_AN_OPERATOR[error.code()]}")
    if error.code() == KafkaError._AUTO_OFFSET_RESET:
        return OffsetGoneError(f"Kafka: {error.str()}")
    return BrokerError(f"Kafka: {error.str()}")


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise failure(error.args[0]) from None
