"""Play a made-up community into the events topic, as a platform's own producer would."""

import argparse
import itertools
import time
from collections.abc import Iterator
from typing import Any

import msgspec
from confluent_kafka import Producer

from trustream.demo import Community

TICKS_PER_SECOND = 10


def happenings(community: Community) -> Iterator[dict[str, Any]]:
    """Without a `ts`, so that each event gets the time at which it is sent."""
    while True:
        links = community.links(10_000, follows=0.2).drop("ts").to_dicts()
        for link in links[::20]:
            link["type"] = "query"
        links[0]["dst"] = links[0]["src"]  # a dead letter, to show what one looks like
        yield from links


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("servers", metavar="HOST:PORT")
    parser.add_argument("--topic", default="trustream.events")
    parser.add_argument("--users", type=int, default=3000)
    parser.add_argument("--rate", type=int, default=200, help="events a second")
    options = parser.parse_args()
    producer = Producer({"bootstrap.servers": options.servers, "partitioner": "murmur2_random"})
    community = Community(options.users)
    for user in community.descriptions(labelled=0.3):
        producer.produce(options.topic, msgspec.json.encode(user), str(user.user))
    events = happenings(community)
    while True:
        for event in itertools.islice(events, max(options.rate // TICKS_PER_SECOND, 1)):
            producer.produce(options.topic, msgspec.json.encode(event), event["src"])
        producer.flush()
        time.sleep(1 / TICKS_PER_SECOND)


if __name__ == "__main__":
    main()
