"""Measures the default sign model under one hostile account, and on a long stream that changes.

BENCHMARK_DATA=FOLDER uv run benchmarks/robustness.py attacks
uv run benchmarks/robustness.py change [--events 50000000]
"""

import argparse
import os
from pathlib import Path

import numpy as np
import polars as pl

import trustream
from trustream.cli.display import print_table
from trustream.demo import Community
from trustream.observe.quality import WindowQuality
from trustream.observe.scores import ScoreCounts, counted

FLIPS = 1_000_000
STRETCH = 1_000_000


def attacks() -> None:
    """Learn 90% of a real stream, then compare the answers for the rest before and after."""
    rows = []
    for name in ("bitcoin_otc", "epinions"):
        links = pl.read_ndjson(
            Path(os.environ["BENCHMARK_DATA"], "signs", f"{name}.jsonl.gz"),
            infer_schema_length=None,
        )
        past, future = links[: len(links) * 9 // 10], links[len(links) * 9 // 10 :]
        everyone = pl.concat([past["src"], past["dst"]]).unique().sort().shuffle(seed=0)
        campaigns = {
            "distrusts everyone": {"type": "distrust", "dst": everyone},
            "flips one pair": {
                "type": ["trust", "distrust"] * (FLIPS // 2),
                "dst": past["dst"][-1],
            },
        }
        for campaign, columns in campaigns.items():
            model = trustream.Model()
            model.apply(past)
            before = model.predict_many(future["src", "dst"])
            model.apply(pl.DataFrame({"src": "attacker", **columns}))
            after = model.predict_many(future["src", "dst"])
            moved = (after["p_trust"] - before["p_trust"]).abs()
            aucs = [
                ScoreCounts.of(each.with_columns(actual=future["type"])).scores().auc
                for each in (before, after)
            ]
            flipped = (after["predicted"] != before["predicted"]).mean()
            rows.append((name, campaign, moved.mean(), moved.quantile(0.99), flipped, *aucs))
    header = ["mean move", "99th percentile", "decisions changed", "AUC before", "AUC after"]
    print_table(rows, ["stream", "one account", *header])


def change(events: int) -> None:
    """Score a stationary stream of 100,000 users, of whom a tenth then turn hostile."""
    community, model, quality, rows = Community(100_000), trustream.Model(), WindowQuality(), []

    def run(label: str | None, count: int) -> None:
        predictions = model.apply(community.links(count))
        assert predictions["p_trust"].is_finite().all()
        quality.update(predictions)
        if label:
            scores = ScoreCounts.of(counted(predictions)).scores()
            rows.append((label, scores.auc, scores.macro_f1, scores.log_loss, quality.drifts))

    for done in range(STRETCH, events + 1, STRETCH):
        run(f"up to event {done:,}" if done in (2 * STRETCH, events) else None, STRETCH)
    community.turn_hostile(0.1)
    for start, end in (
        (0, 20_000),
        (20_000, 200_000),
        (200_000, 1_000_000),
        (1_000_000, 2_000_000),
    ):
        run(f"{start:,} to {end:,} after the turn", end - start)
    print_table(rows, ["stretch", "AUC", "macro-F1", "log loss", "drifts so far"])
    floats = [array for array in model.engine.export().arrays.values() if array.dtype.kind == "f"]
    print("largest number in the shared state:", max(np.abs(array).max() for array in floats))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=["attacks", "change"])
    parser.add_argument("--events", type=int, default=50_000_000)
    options = parser.parse_args()
    attacks() if options.trial == "attacks" else change(options.events)


if __name__ == "__main__":
    main()
