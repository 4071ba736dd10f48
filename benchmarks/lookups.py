"""Latency of look-ups on loopback, from a service that is learning all the while.

    uv run python -m benchmarks lookups

Requests leave on a fixed schedule, whether or not earlier ones were answered, and each is timed
from when it was due. The broker, the whole service and this load share the machine.
"""

import asyncio
import gc
import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from urllib.parse import urlencode

import numpy as np
import polars as pl

from benchmarks.harness import broker
from benchmarks.harness.tables import Figures, print_table
from benchmarks.harness.trial import Trial
from tests.service.rig.broker import free_port
from tests.service.rig.deployment import Deployment

EVENTS = 1_000_000
"""A quarter are learned beforehand. The rest last long enough for a snapshot and a refresh."""
UNMEASURED = 0.25
"""The share of the load in which a new broker's JVM is still compiling, on one of the cores."""
EVENT_RATE = 10_000
TICK = 0.05
"""Events leave together. The producer makes a request for each partition, on the shared cores."""
TRUST_RATE = 500
CONNECTIONS = 50
"""At most, as in a caller's pool. The wait for one counts."""
SCENES = {
    "1,000 events a second": (1000, 0),
    "10,000 events a second": (EVENT_RATE, 0),
    "1,000 events and 20 suggestions a second": (1000, 20),
}


def run(trial: Trial) -> None:
    links = trial.links(EVENTS).scan().head(EVENTS).collect()
    history, live = links[: len(links) // 4], links[len(links) // 4 :]

    def targets(route: str, rate: int, **parameters: pl.Expr) -> list[str]:
        asked = links.select(**parameters).sample(
            rate * len(live) // EVENT_RATE, shuffle=True, seed=0
        )
        return [f"/v1/{route}?{urlencode(row)}" for row in asked.iter_rows(named=True)]

    def measure(event_rate: int, suggestion_rate: int) -> Figures:
        records = broker.encoded(live[: len(live) * event_rate // EVENT_RATE])
        port, spawn = free_port(), multiprocessing.get_context("spawn")
        pairs = targets("trust", TRUST_RATE, src=pl.col("src"), dst=pl.col("dst"))
        users = targets("suggestions", suggestion_rate, user=pl.col("src"))
        with broker.deployed(trial, kafka) as service, ProcessPoolExecutor(1, spawn) as client:
            client.submit(_ask_on_schedule, port, [], []).result()  # its imports are done
            service.send_raw(*broker.encoded(history))
            process = service.start(f"--http={port}", role="all", module="trustream")
            process.wait_for("refreshes_total", outcome="published").ready()
            service.settle()
            asking = client.submit(_ask_on_schedule, port, pairs, users)
            _feed(service, event_rate, *records)
            figures = asking.result() | {"events unlearned at the end": service.lag()}
            process.stop()
        return figures

    with broker.started(trial) as kafka:
        rows = trial.in_turns({name: partial(measure, *rates) for name, rates in SCENES.items()})
    print_table(f"GET /v1/trust, {TRUST_RATE} a second, while learning", rows)


def _feed(service: Deployment, rate: int, values: list[bytes], keys: list[str]) -> None:
    producer, started = service.cluster.producer({}), time.monotonic()
    for at, (value, key) in enumerate(zip(values, keys, strict=True)):
        if at % max(int(rate * TICK), 1) == 0:
            producer.poll(0)
            time.sleep(max(started + at / rate - time.monotonic(), 0))
        producer.produce(service.cluster.events, value, key)
    producer.flush()


def _ask_on_schedule(port: int, pairs: list[str], users: list[str]) -> Figures:
    if not pairs:
        return {}
    gc.disable()  # the client's own pauses are not the service's

    async def both() -> list[np.ndarray]:
        seconds = len(pairs) / TRUST_RATE
        return await asyncio.gather(
            *(_load(port, each, seconds) for each in (pairs, users) if each)
        )

    (took, age), *suggestions = asyncio.run(both())
    figures = {f"p{q:g} ms": 1000 * np.percentile(took, q) for q in (99, 50, 99.9)}
    figures |= {"slowest ms": 1000 * took.max(), "oldest as_of, s": age.max()}
    for took, _ in suggestions:
        figures |= {f"suggestions p{q} ms": 1000 * np.percentile(took, q) for q in (50, 99)}
    return figures


async def _load(port: int, targets: list[str], seconds: float) -> np.ndarray:
    """[2, requests]: the seconds that each answer took, and since its `as_of`."""
    idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
    connections = asyncio.Semaphore(CONNECTIONS)

    async def connection() -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        while idle and idle[-1][0].at_eof():  # unused for so long that the server closed it
            idle.pop()[1].close()
        return idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)

    async def ask(target: str, due: float) -> tuple[float, float]:
        async with connections:
            reader, writer = await connection()
            writer.write(f"GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            idle.append((reader, writer))
        if not head.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"{target}: {body.decode()}")
        return time.monotonic() - due, time.time() - json.loads(body)["as_of"]

    started, asked = time.monotonic(), []
    for number, target in enumerate(targets):
        due = started + seconds * number / len(targets)
        await asyncio.sleep(due - time.monotonic())
        asked.append(asyncio.create_task(ask(target, due)))
    return np.array([await each for each in asked])[int(UNMEASURED * len(asked)) :].T
