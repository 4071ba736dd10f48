"""A real broker with its default limits, and light clients for feeding and watching it."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl
from confluent_kafka import Consumer

from benchmarks.harness.clocks import TRUSTREAM, Daemon
from benchmarks.harness.trial import Trial
from tests.service.rig.broker import Broker
from tests.service.rig.deployment import Deployment
from tests.service.rig.waiting import wait_until
from trustream.kafka.admin import partitions
from trustream.kafka.cluster import Offsets
from trustream.kafka.topics import topics_of

NO_SNAPSHOTS = "--refresh-every=1e6", "--set=service.snapshot_every=1e6"
"""But for the one with which a leader begins."""


@contextmanager
def started(trial: Trial, *properties: str) -> Iterator[Broker]:
    with trial.folder() as folder, Broker(folder, *properties) as broker:
        yield broker


@contextmanager
def deployed(trial: Trial, broker: Broker) -> Iterator[Deployment]:
    """New topics, and a service with the default settings for whoever starts one."""
    with trial.folder() as folder, Deployment(broker.address, folder) as service:
        service.options = []
        yield service
    names = [topic.name for topic in topics_of(service.cluster, 1)]
    for deletion in service.admin.client.delete_topics(names).values():
        deletion.result()


def run_command(service: Deployment) -> list[Any]:
    return [*TRUSTREAM, "run", *service.where, f"--state={service.state}"]


def encoded(links: pl.DataFrame) -> tuple[list[bytes], list[str]]:
    """The values and keys of records."""
    return links.write_ndjson().encode().splitlines(), links["src"].to_list()


def await_backlog(service: Deployment, daemon: Daemon, limit: float = math.inf) -> bool:
    """Whether all input is committed within `limit` seconds of the first commit."""

    def lag() -> int:
        time.sleep(0.25)  # asking takes the broker's time
        daemon.check()
        return service.lag()

    backlog = sum(service.admin.ends([service.cluster.events])[service.cluster.events])
    wait_until(lambda: lag() < backlog, "the first commit")
    deadline = time.monotonic() + limit
    while lag():
        if time.monotonic() > deadline:
            return False
    service.settle()
    return True


def reader(service: Deployment, start: Offsets, *, with_ends: bool = False) -> Consumer:
    """Of committed records. `with_ends`, it reports the end of a partition as an error."""
    consumer = Consumer(
        {
            "bootstrap.servers": service.cluster.servers,
            "group.id": "benchmark",
            "enable.auto.commit": False,
            "enable.partition.eof": with_ends,
            "isolation.level": "read_committed",
            "fetch.queue.backoff.ms": 10,
        }
    )
    consumer.assign(partitions(start))
    return consumer
