"""Whole commands, from start to exit: on almost nothing, and on a state of some size."""

from functools import cache, partial
from pathlib import Path

from benchmarks.harness import shapes
from benchmarks.harness.clocks import TRUSTREAM, time_command
from benchmarks.harness.tables import Figures, print_table
from benchmarks.harness.trial import Trial

SMALL, LARGE = 1000, 500_000
LOOKUPS = {"predict": 2, "suggest": 1, "profile": 1}
"""How many users each one names."""


def run(trial: Trial) -> None:
    links = trial.links(LARGE).scan().collect()
    users, sizes = links.select("src", "dst").row(0), sorted({min(SMALL, len(links)), len(links)})
    with trial.folder() as folder:
        command = partial(time_command, *TRUSTREAM)
        logs = {n: shapes.described_log(folder / f"{n}.jsonl", links[:n]) for n in sizes}

        @cache
        def state(size: int) -> Path:
            command("replay", logs[size], "--out", folder / str(size))
            return folder / str(size) / "state"

        def look_up(name: str, size: int) -> Figures:
            return command(name, "--state", state(size), "--", *users[: LOOKUPS[name]])

        small, out = sizes[0], ("--out", folder / "out")
        contestants = {
            "--help": partial(command, "--help"),
            "demo": partial(command, "demo", *out),
            f"replay, {small:,} links": partial(command, "replay", logs[small], *out),
            **{
                f"{n}, {size:,} links": partial(look_up, n, size) for n in LOOKUPS for size in sizes
            },
        }
        print_table("Commands", trial.in_turns(contestants))
