"""The exactly-once service on a backlog, beside Quix Streams, Faust and a bare loop.

Each starts on new topics that hold the same events, and writes a keyed record for each. The rate is
read afterwards from the committed outputs alone: their number, over the time between the broker's
stamps on the first and the last. So nobody is charged for starting up, or for waiting on a commit
timer at the end. One that needs more than `LIMIT` seconds is stopped, and its AUC then covers fewer
events. trustream has its default settings, and also writes its journal and keeps its metrics.
"""

import time
from contextlib import closing
from functools import partial

import polars as pl

from benchmarks import peers
from benchmarks.harness import broker
from benchmarks.harness.clocks import running
from benchmarks.harness.inputs import ANSWER, auc
from benchmarks.harness.tables import Figures, print_table, with_ratios
from benchmarks.harness.trial import Trial
from tests.service.rig.deployment import Deployment

EVENTS = 2_000_000
LIMIT = 60
BARE = "confluent-kafka, no model"
SCRIPTS = {
    "trustream": None,
    "Quix Streams + River": "quix_app.py",
    "Faust + River": "faust_app.py",
    BARE: "kafka_loop.py",
}


def run(trial: Trial) -> None:
    links = trial.links(EVENTS)
    records = broker.encoded(links.scan().collect())

    def drain(name: str) -> Figures:
        with broker.deployed(trial, kafka) as service:
            service.send_raw(*records)
            command = _command(SCRIPTS[name], service)
            launched = time.time()
            with running(command, service.folder) as daemon:
                finished = broker.await_backlog(service, daemon, LIMIT)
                cost = daemon.cost()
            stamps, values = _committed(service)
        if len(values) > links.count or (finished and len(values) < links.count):
            raise RuntimeError(f"{name} answered {links.count:,} events {len(values):,} times")
        figures = {
            "events/s": len(values) / max(max(stamps) - min(stamps), 1) * 1000,
            "events": len(values),
            "seconds to start": min(stamps) / 1000 - launched,
            **cost,
        }
        if name != BARE:
            figures["AUC"] = auc(pl.read_ndjson(b"\n".join(values), schema=ANSWER))
        return figures

    with broker.started(trial, "log.message.timestamp.type=LogAppendTime") as kafka:
        rows = trial.in_turns({name: partial(drain, name) for name in SCRIPTS})
    print_table(f"The service on a backlog of {links.count:,} events", with_ratios(rows))


def _command(script: str | None, service: Deployment) -> list[str]:
    if not script:
        return broker.run_command(service)
    cluster = service.cluster
    where = cluster.servers, cluster.input_group, cluster.events, cluster.predictions
    return [*peers.command(script), *where]


def _committed(service: Deployment) -> tuple[list[int], list[bytes]]:
    """When the broker appended each prediction, in milliseconds, and its value."""
    stamps, values, start = [], [], service.admin.starts([service.cluster.predictions])
    with closing(broker.reader(service, start, with_ends=True)) as reader:
        unread = {place.partition for place in reader.assignment()}
        while unread:
            for record in reader.consume(10_000, 0.1):
                if record.error():
                    unread.discard(record.partition())
                else:
                    stamps.append(record.timestamp()[1])
                    values.append(record.value())
    return stamps, values
