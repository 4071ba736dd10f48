"""Whole commands on an input, and on one with ten times the links and users.

A user's own log is compared with its first tenth.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.harness import inputs, shapes
from benchmarks.harness.clocks import TRUSTREAM, time_command
from benchmarks.harness.inputs import Links
from benchmarks.harness.tables import Figures, print_table
from benchmarks.harness.trial import Trial

TIMES = 10


def run(trial: Trial) -> None:
    with trial.folder() as folder:

        def replay(links: Links) -> Figures:
            out = folder / str(links.count)
            cost = time_command(*TRUSTREAM, "replay", links.path, "--no-profiles", "--out", out)
            (out / "predictions.jsonl").unlink()  # ten gigabytes, at full scale
            return cost

        def predict(links: Links) -> Figures:
            if not (state := folder / str(links.count) / "state").exists():
                replay(links)
            return time_command(*TRUSTREAM, "predict", "u1", "u2", "--state", state)

        def on_described(*words: str | Path) -> Callable[[Links], Figures]:
            log = folder / "described.jsonl"
            return lambda links: time_command(
                *TRUSTREAM, *words, shapes.described_log(log, links.scan().collect())
            )

        commands = {
            "replay --no-profiles": (replay, 5_000_000),
            "predict": (predict, 5_000_000),
            "replay, with profiles": (on_described("replay", "--out", folder / "out"), 200_000),
            "evaluate": (on_described("evaluate", "--splits=1", "--models=default"), 100_000),
        }
        rows = trial.in_turns({name: partial(_both, trial, *how) for name, how in commands.items()})
    print_table(f"At {TIMES} times the input", rows)


def _both(trial: Trial, command: Callable[[Links], Figures], count: int) -> Figures:
    if larger := trial.log:
        smaller = Links(trial.scratch / "first-tenth.jsonl", larger.count // TIMES)
        larger.scan().head(smaller.count).sink_ndjson(smaller.path)
    else:
        smaller, larger = (inputs.generated(times * trial.sized(count)) for times in (1, TIMES))
    small, large = command(smaller), command(larger)
    return {
        "times the time": large["seconds"] / small["seconds"],
        "times the memory": large["peak MB"] / small["peak MB"],
        "links": smaller.count,
        "seconds": small["seconds"],
        "peak MB": small["peak MB"],
        f"seconds at {TIMES}x": large["seconds"],
        f"peak MB at {TIMES}x": large["peak MB"],
    }
