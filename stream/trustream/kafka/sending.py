"""Records on their way to a topic."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from confluent_kafka import KafkaError, Producer

from trustream.kafka.cluster import Cluster
from trustream.kafka.errors import failure, translated


class Records(NamedTuple):
    """Kafka gives each the present time. Retention follows it, so it is never an event's `ts`."""

    topic: str
    keys: Iterable[str | None]
    values: Iterable[bytes | None]
    headers: dict[str, str] | None = None
    """The same on each."""


def send(producer: Producer, records: Records) -> None:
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
