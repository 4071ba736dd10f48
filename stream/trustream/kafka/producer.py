"""Writes records to Kafka, in a transaction or outside one."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, cast

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from trustream.kafka.cluster import FAILOVER_SECONDS, Cluster, ElectedRole
from trustream.kafka.errors import Acl, BrokerError, failure, translated
from trustream.kafka.journal import Entry, pieces


class Records(NamedTuple):
    """Records for one topic.

    Kafka gives each the present time. Retention follows that, so it is never an event's `ts`.
    """

    topic: str
    keys: Iterable[str | None]
    values: Iterable[bytes | None]
    headers: dict[str, str] | None = None
    """The same on each."""


def send(producer: Producer, records: Records) -> None:
    """Queue the records, and wait whenever the producer's queue is full."""
    produce, topic = producer.produce, records.topic
    if records.headers:
        produce = partial(produce, headers=list(records.headers.items()))
    for key, value in zip(records.keys, records.values, strict=False):
        while True:
            try:
                produce(topic, value, key)
                break
            except BufferError:
                # Every record is delivered or times out, so there will be room.
                producer.poll(0.1)


@translated()
def deliver(cluster: Cluster, batches: Iterable[Records]) -> None:
    """Send records outside any transaction, and return once the brokers have them all."""
    errors: list[KafkaError] = []
    producer = cluster.producer(
        {
            "message.timeout.ms": 60_000,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: errors.append(error),
        }
    )
    for records in batches:
        send(producer, records)
        producer.poll(0)
        if errors:
            break
    producer.flush()
    if errors:
        raise failure(errors[0])


class TransactionalProducer:
    """Commits a leader's outputs.

    Opening one fences all earlier ones of its role, and completes or aborts their last transaction.
    """

    @translated()
    def __init__(self, cluster: Cluster, role: ElectedRole, topics: list[str]) -> None:
        self._journal = cluster.journal
        self._producer = cluster.producer({"transactional.id": cluster.group_of(role)})
        # Left to itself, the client looks for a new topic's brokers only once a second.
        for topic in topics:
            self._producer.list_topics(topic, FAILOVER_SECONDS)
        with translated(Acl("transactional-id", cluster.group_of(role), "Write")):
            self._producer.init_transactions(FAILOVER_SECONDS)

    @translated()
    def commit(self, outputs: Iterable[Records] = (), entry: Entry | None = None) -> int:
        """Publish all of this or none of it. Return the journal's offset after `entry`, if any.

        If this raises, the transaction may have been committed even so. Only a new producer, and
        then the journal, can tell.
        """
        producer, deadline = self._producer, time.monotonic() + FAILOVER_SECONDS
        written: list[Message] = []
        producer.begin_transaction()
        with _naming_the_cause(producer):
            for records in outputs:
                send(producer, records)
            # A delayed commit request can end the next transaction early. With the journal written
            # last, the worst that this does is to repeat a prediction, and never to lose one.
            if producer.flush(FAILOVER_SECONDS):
                raise BrokerError("Kafka did not acknowledge the records in time")
            for key, value in pieces(entry) if entry else ():
                producer.produce(
                    self._journal, value, key, 0, lambda _, piece: written.append(piece)
                )
        producer.commit_transaction(max(deadline - time.monotonic(), 1))
        return cast(int, written[-1].offset()) + 1 if entry else 0

    def close(self) -> None:
        """Drop what is unsent. An open transaction is left for the next producer to abort."""
        self._producer.purge(blocking=False)
        del self._producer


@contextmanager
def _naming_the_cause(producer: Producer) -> Iterator[None]:
    """Raise a record's refusal in place of the "Erroneous state" that `produce` then gives."""
    try:
        yield
        return
    except KafkaException as raised:
        if raised.args[0].code() not in (KafkaError._STATE, KafkaError._FATAL):
            raise
    producer.begin_transaction()  # which fails with the transaction's error
    raise BrokerError("the transaction has failed")
