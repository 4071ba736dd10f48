"""A decoder for a topic of Avro reviews, and a producer of some to try it on.

python reviews.py HOST:PORT
trustream preview --config trustream.toml --bootstrap-servers HOST:PORT
"""

import io
import random
import sys
from datetime import UTC, datetime
from typing import Any

import fastavro
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

TOPIC = "shop.reviews"
BUYER = {"type": "record", "name": "Buyer", "fields": [{"name": "id", "type": "long"}]}
SCHEMA = fastavro.parse_schema(
    {
        "type": "record",
        "name": "Review",
        "fields": [
            {"name": "buyer", "type": BUYER},
            {"name": "seller", "type": "string"},
            {"name": "stars", "type": "int"},
            {"name": "verified", "type": "boolean"},
            {"name": "written", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        ],
    }
)
# As with a schema registry, a record starts with a zero byte and its schema's number.
HEADER = b"\0" + (1).to_bytes(4)


def decode(value: bytes) -> dict[str, Any] | None:
    """A dict for the mapping, or None to skip the record. An exception dead-letters it."""
    if not value.startswith(HEADER):
        raise ValueError("not a review in a schema that we know")
    body = io.BytesIO(value[len(HEADER) :])
    review = fastavro.schemaless_reader(body, SCHEMA)
    if body.read():
        raise ValueError("bytes are left over, so this is not the writer's schema")
    return review if review["verified"] else None


def encode(review: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    fastavro.schemaless_writer(buffer, SCHEMA, review)
    return HEADER + buffer.getvalue()


def produce(servers: str, count: int = 200) -> None:
    """Stand in for the shop: create its topic, and write reviews in which seller-0 does badly."""
    admin = AdminClient({"bootstrap.servers": servers})
    if TOPIC not in admin.list_topics(timeout=10).topics:
        admin.create_topics([NewTopic(TOPIC, num_partitions=2)])[TOPIC].result()
    producer, chance = Producer({"bootstrap.servers": servers}), random.Random(0)
    for number in range(count):
        buyer, seller = chance.randrange(50), chance.randrange(5)
        review = {
            "buyer": {"id": buyer},
            "seller": f"seller-{seller}",
            "stars": chance.randint(3, 5) if seller else chance.randint(1, 3),
            "verified": number % 10 > 0,
            "written": datetime.now(UTC),
        }
        producer.produce(TOPIC, encode(review), key=str(buyer))
    if producer.flush(30):
        sys.exit("Kafka did not take all the reviews")


if __name__ == "__main__":
    produce(sys.argv[1])
