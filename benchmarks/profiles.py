"""Score every profile model on the public data sets, and GCN-IA and the default with parts removed.

    BENCHMARK_DATA=FOLDER uv run benchmarks/profiles.py [--sets NAME...] [--models NAME...]

Prints a Markdown table of top-k micro-F1 / macro-F1 on the users in `NAME.truth.jsonl.gz`.
"""

import argparse
import os
import sys
from pathlib import Path

import polars as pl

import trustream
from trustream.evaluate.baselines import ABLATIONS, MODELS
from trustream.evaluate.profiles import compare
from trustream.settings import Settings

SETS = ["weibo", "cora_text", "facebook_pages", "blogcatalog", "dblp", "deezer_hu"]


def column(folder: Path, name: str, models: list[str]) -> dict[str, str]:
    settings = Settings()
    model = trustream.Model(settings)
    model.apply(folder / f"{name}.jsonl.gz")
    truth = dict(pl.read_ndjson(folder / f"{name}.truth.jsonl.gz").select("user", "labels").rows())
    reports = compare(model.engine.view(), settings, models=models, truth=truth).models
    cells = {
        model: f"{report.top_k.micro.f1.mean:.3f} / {report.top_k.macro.f1.mean:.3f}"
        for model, report in reports.items()
    }
    print(name, cells, file=sys.stderr)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--models", nargs="+", default=[*MODELS, *ABLATIONS])
    options = parser.parse_args()
    if "BENCHMARK_DATA" not in os.environ:
        parser.error("BENCHMARK_DATA must name the folder of the public data sets")
    folder = Path(os.environ["BENCHMARK_DATA"], "profiles")
    columns = [column(folder, name, options.models) for name in options.sets]
    rows = [["model", *options.sets], ["---"] * (1 + len(columns))]
    rows += [[model, *(cells.get(model, "") for cells in columns)] for model in options.models]
    for row in rows:
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
