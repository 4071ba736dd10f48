"""`publish`, a new standby's catch-up, and `record`, as whole processes on a real broker."""

from functools import partial

from benchmarks.harness import broker
from benchmarks.harness.clocks import TRUSTREAM, time_call, time_command
from benchmarks.harness.shapes import SHAPES, written
from benchmarks.harness.tables import Figures, print_table
from benchmarks.harness.trial import Trial

EVENTS = 300_000
TRIED = "plain", "long, mixed and 1% bad"


def run(trial: Trial) -> None:
    links = trial.links(EVENTS).scan().collect()

    def measure(shape: str) -> Figures:
        with broker.deployed(trial, kafka) as service:
            # With no snapshot but the leader's first, the standby replays the whole journal.
            service.options = list(broker.NO_SNAPSHOTS)
            log = written(service.folder / "log.jsonl", SHAPES[shape](links))
            costs = {"publish": time_command(*TRUSTREAM, "publish", log, *service.where)}
            service.start(module="trustream").leading()
            costs["learn"] = time_call(service.settle)
            costs["catch up"] = time_call(lambda: service.start(module="trustream").ready())
            costs["record"] = time_command(*TRUSTREAM, "record", "--out", log, *service.where)
        return {f"seconds to {doing}": cost["seconds"] for doing, cost in costs.items()}

    with broker.started(trial) as kafka:
        rows = trial.in_turns({shape: partial(measure, shape) for shape in TRIED})
    print_table(f"Kafka: {len(links):,} events", rows)
