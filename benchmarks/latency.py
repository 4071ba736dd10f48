"""From an event to its committed prediction, at 10,000 events a second.

The load is an open loop: each event has a time at which it is due, and its latency runs from then
until a `read_committed` consumer holds its prediction. So a stall counts for every event that it
delays, and the figures include the producer's default batching of 5 ms. One light thread sends
records that were encoded beforehand, and keeps the answers for decoding afterwards.

The service first learns a backlog, and then takes the load for a while unmeasured. The steady
load turns known links' signs around, so that each event is learned and no table grows.
"""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import broker, shapes
from benchmarks.harness.clocks import running
from benchmarks.harness.tables import Figures, print_table
from benchmarks.harness.trial import Trial
from tests.service.rig.deployment import Deployment
from tests.service.rig.waiting import PATIENCE

RATE = 10_000
BACKLOG, WARM_UP, MEASURED = 1_000_000, 50_000, 200_000
TICK = 0.002


class Scene(NamedTuple):
    options: tuple[str, ...]
    shape: Callable[[pl.DataFrame], pl.DataFrame] = lambda links: links


SCENES = {
    "steady": Scene(broker.NO_SNAPSHOTS),
    "tables grow: two new users an event": Scene(broker.NO_SNAPSHOTS, shapes.new_users),
    "snapshots, 2 s apart": Scene(("--role=learner", "--set=service.snapshot_every=2")),
    "snapshots and refreshes, 2 s apart": Scene(("--refresh-every=2",)),
}


def run(trial: Trial) -> None:
    links = trial.links(BACKLOG).scan().collect()
    warm_up, measured = trial.sized(WARM_UP), trial.sized(MEASURED)
    steady = _turned(links, warm_up + measured)

    def measure(scene: Scene) -> Figures:
        load = pl.concat([steady[:warm_up], scene.shape(steady[warm_up:])])
        with broker.deployed(trial, kafka) as service:
            service.send_raw(shapes.lines(shapes.descriptions(links)).to_list())
            service.send_raw(*broker.encoded(links))
            with running([*broker.run_command(service), *scene.options], service.folder) as daemon:
                broker.await_backlog(service, daemon)
                cpu, start = daemon.cost()["CPU seconds"], time.monotonic()
                waits = _latencies(service, load.drop("ts"))[warm_up:] * 1000
                cores = (daemon.cost()["CPU seconds"] - cpu) / (time.monotonic() - start)
                (profiles,) = service.admin.ends([service.cluster.profiles]).values()
                return {
                    "p99 ms": np.percentile(waits, 99),
                    "p50 ms": np.median(waits),
                    "max ms": waits.max(),
                    "cores busy": cores,
                    "peak MB": daemon.cost()["peak MB"],
                    "profile records": sum(profiles),
                }

    with broker.started(trial) as kafka:
        rows = trial.in_turns({name: partial(measure, scene) for name, scene in SCENES.items()})
    title = f"Latency of {measured:,} events at {RATE:,} a second, after {len(links):,} links"
    print_table(title, rows)


def _turned(links: pl.DataFrame, count: int) -> pl.DataFrame:
    """These links again, with the other sign on each pass."""
    passes, rows = np.divmod(np.arange(count), len(links))
    trusted = (pl.col("type") == "trust") == pl.Series(passes % 2 == 1)
    kind = pl.when(trusted).then(pl.lit("trust")).otherwise(pl.lit("distrust"))
    return links[rows].with_columns(type=kind)


def _latencies(service: Deployment, load: pl.DataFrame) -> np.ndarray:
    """Seconds for each event, in their order."""
    values, keys = broker.encoded(load.with_row_index("id"))
    cluster, sent, answers, arrivals = service.cluster, 0, [], []
    # With few requests in flight, as in Java's client, a busy broker gets larger ones and not more.
    producer = cluster.producer({"max.in.flight": 5})
    producer.list_topics(cluster.events, PATIENCE)
    ends = service.admin.ends([cluster.predictions])
    with closing(broker.reader(service, ends)) as reader:
        start = time.perf_counter()
        while len(answers) < len(values):
            elapsed = time.perf_counter() - start
            if elapsed > len(values) / RATE + PATIENCE:
                raise TimeoutError(f"{len(answers):,} of {len(values):,} events were answered")
            due = min(int(elapsed * RATE) + 1, len(values))
            for at in range(sent, due):
                producer.produce(cluster.events, values[at], keys[at])
            producer.poll(0)
            sent, records = due, reader.consume(RATE, TICK)
            arrivals += [time.perf_counter() - start] * len(records)
            answers += [record.value() for record in records]
    ids = pl.read_ndjson(b"\n".join(answers), schema={"id": pl.String})["id"].cast(int).to_numpy()
    if not np.array_equal(np.sort(ids), np.arange(len(values))):
        raise RuntimeError("an event was answered twice")
    return (arrivals - ids / RATE)[np.argsort(ids)]
