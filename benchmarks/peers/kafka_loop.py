"""A bare confluent-kafka loop: the most that one Python process can move exactly once.

It neither decodes nor predicts. It reads in batches, writes each record back under its key, and
commits a transaction each second.
"""

import sys
import time

from confluent_kafka import Consumer, Producer

# With librdkafka's default, a consumer whose queue was full stops fetching for a second.
CONSUMER = {"fetch.queue.backoff.ms": 10}
# Large batches, and room for a whole transaction, so that `produce` never has to wait.
PRODUCER = {"linger.ms": 50, "queue.buffering.max.messages": 5_000_000}
COMMIT_SECONDS = 1


def main(servers: str, group: str, events: str, predictions: str) -> None:
    where = {"bootstrap.servers": servers}
    reading = {"group.id": group, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
    consumer = Consumer(where | reading | CONSUMER)
    producer = Producer(where | {"transactional.id": group} | PRODUCER)
    producer.list_topics(predictions)
    producer.init_transactions()
    consumer.subscribe([events])
    produce = producer.produce
    while True:
        producer.begin_transaction()
        due = time.monotonic() + COMMIT_SECONDS
        while time.monotonic() < due:
            for record in consumer.consume(2000, 0.02):
                produce(predictions, record.value(), record.key())
        read = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(read, consumer.consumer_group_metadata())
        producer.commit_transaction()


if __name__ == "__main__":
    main(*sys.argv[1:])
