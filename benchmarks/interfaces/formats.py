"""The same links in each format, read alone and then replayed without profiles, in one process."""

from collections import deque
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import polars as pl
from xopen import xopen

import trustream
from benchmarks.harness.clocks import time_call, with_rate
from benchmarks.harness.tables import Figures, print_table, with_ratios
from benchmarks.harness.trial import Trial
from trustream.ingest.files.logs import Logs

LINKS = 300_000


def run(trial: Trial) -> None:
    links = trial.links(LINKS).scan().collect()
    sign = pl.when(pl.col("type") == "trust").then(1).otherwise(-1)
    table = links.select("src", "dst", sign.alias("sign"), "ts")
    dated = table.with_columns(pl.from_epoch(pl.col("ts").cast(pl.Int64)))
    edges = partial(table.drop("ts").write_csv, separator="\t", include_header=False)
    with trial.folder() as folder:

        def file(name: str, write: Callable[[Any], Any]) -> Callable[[], Path]:
            @cache
            def made() -> Path:
                with xopen(folder / name, "wb") as opened:
                    write(opened)
                return folder / name

            return made

        def measure(source: Callable[[], Any], **options: Any) -> Figures:
            log = source()
            reading = time_call(deque, Logs([log]), 0)
            cost = time_call(trustream.replay, log, folder / "out", profiles=False, **options)
            return with_rate(len(links), cost) | {"CPU seconds to read": reading["CPU seconds"]}

        plain = file("log.jsonl", links.write_ndjson)
        sources = {
            "JSON Lines": plain,
            "JSON Lines, gzip": file("log.jsonl.gz", links.write_ndjson),
            "JSON Lines, zstd": file("log.jsonl.zst", links.write_ndjson),
            "CSV": file("log.csv", table.write_csv),
            "CSV, gzip": file("log.csv.gz", table.write_csv),
            "CSV, quoted": file("quoted.csv", partial(table.write_csv, quote_style="always")),
            "CSV, ISO dates": file("dated.csv", dated.write_csv),
            "CSV, out of time order": file("reversed.csv", table.reverse().write_csv),
            "SNAP edge list": file("edges.txt", edges),
            "Parquet": file("log.parquet", table.write_parquet),
            "polars frame": lambda: table,
            "pandas frame": table.to_pandas,
        }
        contestants = {name: partial(measure, source) for name, source in sources.items()}
        contestants["JSON Lines to Parquet"] = partial(measure, plain, format="parquet")
        measure(plain)  # compiles
        rows = trial.in_turns(contestants)
    print_table(f"Formats: a replay of {len(links):,} links", with_ratios(rows))
