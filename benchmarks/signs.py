"""Accuracy of the sign models on the public streams, as Markdown tables of AUC / macro-F1.

BENCHMARK_DATA=FOLDER uv run benchmarks/signs.py [--ablation]
"""

import argparse
import hashlib
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jax
import polars as pl

from trustream.engine.engine import Engine
from trustream.engine.signs import MODELS
from trustream.evaluate import links
from trustream.evaluate.run import evaluate
from trustream.ingest.files.logs import Logs
from trustream.observe.scores import ScoreCounts, counted
from trustream.settings import Settings
from trustream_core.signs import default, factors, head, muting, threshold

STREAMS = ("bitcoin_alpha", "bitcoin_otc", "wiki_elections", "slashdot", "epinions")
FEATURES = "score", "reverse", "counts", "signs", "errors", "peers", "other roles", "times"


def without_features(group: str) -> AbstractContextManager[Any]:
    whole = default.features

    def features(*arguments: Any) -> dict[str, list[jax.Array]]:
        groups = whole(*arguments)
        return groups | {group: [0 * part for part in groups[group]]}

    return patch.object(default, "features", features)


ABLATIONS: dict[str, Callable[[], AbstractContextManager[Any]]] = {
    "nothing": nullcontext,
    "the head": lambda: patch.object(head, "correction", lambda _, x: 0 * x[..., 0]),
    "the replay buffer": lambda: patch.object(head, "REPLAY_STEPS", 0),
    "learned factors": lambda: patch.object(factors, "descend", lambda row, *_: row),
    "adaptive steps": lambda: patch.multiple(default, ACCUMULATOR_DECAY=0, ACCUMULATOR_FLOOR=9),
    "the tracked threshold (0.5)": lambda: patch.object(
        threshold, "best_cut", lambda *_: jax.numpy.int32(threshold.BINS // 2)
    ),
    "muting": lambda: patch.multiple(muting, LOPSIDED=1e30, STREAK=2**30),
    **{f"features: {group}": partial(without_features, group) for group in FEATURES},
}


def cell(comparison: links.SignComparison, model: str) -> str:
    figures = comparison.models[model]
    return f"{figures['auc'].mean:.3f} / {figures['macro_f1'].mean:.3f}"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def accuracy(logs: list[Path]) -> None:
    reports = [evaluate(Logs([log]), Settings(), splits=5) for log in logs]
    for protocol in ("stream", "held_out"):
        for model in MODELS:
            print_row(f"{protocol}, {model}", *(cell(getattr(r, protocol), model) for r in reports))
    errors = (report.stream.models["default"]["calibration_error"].mean for report in reports)
    print_row("calibration error, default", *(f"{error:.3f}" for error in errors))


def without(name: str, logs: list[Path]) -> tuple[list[str], bytes]:
    """Return a row's cells and a digest of its predictions. Nothing may be compiled before."""
    cells, digest = [], hashlib.sha256()
    with ABLATIONS[name]():
        for log in logs:
            batch = pl.concat(chunk.batch for chunk in Logs([log]))
            predictions = Engine(Settings()).apply(batch).predictions
            scores = ScoreCounts.of(counted(predictions)).scores()
            cells.append(f"{scores.auc:.3f} / {scores.macro_f1:.3f}")
            digest.update(predictions["p_trust"].to_numpy().tobytes())
            digest.update((predictions["predicted"] == "trust").to_numpy().tobytes())
    return cells, digest.digest()


def ablation(logs: list[Path]) -> None:
    digests = {}
    # A compiled program is found by its name and settings, which a patch leaves as they were. A
    # new process for each row holds no program, and does not use those on disk.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        for name in ABLATIONS:
            cells, digests[name] = processes.submit(without, name, logs).result()
            if name != "nothing" and digests[name] == digests["nothing"]:
                sys.exit(f"taking out {name!r} changed no prediction")
            print_row(f"without {name}", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ablation", action="store_true", help="take out one part at a time")
    table = ablation if parser.parse_args().ablation else accuracy
    print_row("", *STREAMS)
    print_row(*["---"] * (1 + len(STREAMS)))
    table([Path(os.environ["BENCHMARK_DATA"], "signs", f"{name}.jsonl.gz") for name in STREAMS])


if __name__ == "__main__":
    main()
