"""A real broker with its default limits, and light clients for feeding and watching it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from benchmarks.harness.clocks import TRUSTREAM
from benchmarks.harness.trial import Trial
from tests.service.rig.broker import Broker
from tests.service.rig.deployment import Deployment
from trustream.kafka.topics import topics_of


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


def reader(service: Deployment, **properties: Any) -> Consumer:
    """Of the committed predictions, from the first."""
    topic = service.cluster.predictions
    consumer = Consumer(
        {
            "bootstrap.servers": service.cluster.servers,
            "group.id": "benchmark",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "fetch.queue.backoff.ms": 10,
            **properties,
        }
    )
    partitions = range(service.admin.layout([topic]).partitions[topic])
    consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in partitions])
    return consumer
