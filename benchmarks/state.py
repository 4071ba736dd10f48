"""Bytes of state for each user and each link, as a model grows.

Users come with no links or content, and links among users who are already there. Tables double, so
the sizes are close enough together to meet a table both nearly full and just grown. The resident
figure is all that the process has gained, with compiled code and what its allocators keep. Sizes
hardly vary, so this runs once.
"""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

import trustream
from benchmarks.harness.clocks import in_new_process, memory_bytes, time_call
from benchmarks.harness.tables import Figures, print_table
from benchmarks.harness.trial import Trial

USERS = 500_000, 700_000, 750_000, 1_000_000, 1_100_000, 1_500_000, 2_000_000
LINKS = 2_000_000, 3_000_000, 5_500_000, 6_000_000, 11_000_000, 12_000_000
BATCH = 10_000


def run(trial: Trial) -> None:
    for unit, grow, sizes in ("user", with_users, USERS), ("link", with_links, LINKS):
        if trial.wants(unit):
            with trial.folder() as folder:
                rows = in_new_process(grow, sorted(set(map(trial.sized, sizes))), folder)
            print_table(f"Bytes for each {unit}", rows)


def with_users(sizes: list[int], folder: Path) -> dict[str, Figures]:
    model = trustream.Model()
    model.apply(_users(np.array([-1])))
    return _grown(model, _users, sizes, folder)


def with_links(sizes: list[int], folder: Path) -> dict[str, Figures]:
    model, side = trustream.Model(), math.isqrt(sizes[-1]) + 1

    def links(numbers: np.ndarray) -> pl.DataFrame:
        src, dst = np.divmod(numbers, side)
        return pl.DataFrame({"type": "trust", "src": _ids(src), "dst": _ids(side + dst)})

    model.apply(_users(np.arange(2 * side)))
    model.apply(links(np.array([side * side - 1])))
    return _grown(model, links, sizes, folder)


def _grown(
    model: trustream.Model,
    events: Callable[[np.ndarray], pl.DataFrame],
    sizes: list[int],
    folder: Path,
) -> dict[str, Figures]:
    rows, done = {}, 0
    stored, resident = _snapshot_bytes(model, folder), memory_bytes("VmRSS")
    for size in sizes:
        batches = (np.arange(at, min(at + BATCH, size)) for at in range(done, size, BATCH))
        slowest = max(time_call(model.apply, events(numbers))["seconds"] for numbers in batches)
        done = size
        rows[f"{size:,}"] = {
            "resident": (memory_bytes("VmRSS") - resident) / size,
            f"seconds for the slowest {BATCH:,}": slowest,
        }
    # Only now, because the allocators keep some of what saving takes.
    rows[f"{done:,}"]["in a snapshot"] = (_snapshot_bytes(model, folder) - stored) / done
    return rows


def _snapshot_bytes(model: trustream.Model, folder: Path) -> int:
    model.save(folder)
    return sum(file.stat().st_size for file in folder.rglob("*.*"))


def _users(numbers: np.ndarray) -> pl.DataFrame:
    return pl.DataFrame({"type": "user", "user": _ids(numbers)})


def _ids(numbers: np.ndarray) -> pl.Series:
    return "u" + pl.Series(numbers).cast(pl.String)
