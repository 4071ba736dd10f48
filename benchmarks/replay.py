"""Time `trustream replay` beside Vowpal Wabbit and River, as whole processes, in turns.

    uv run --group benchmark benchmarks/replay.py [--log YOUR_LOG]

Each reads the same links, predicts each one before learning it, and writes the predictions.
trustream also validates the events, scores itself and saves its state.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import polars as pl
from sklearn.metrics import roc_auc_score

from trustream.cli.display import print_table
from trustream.demo import Community
from trustream.storage.logs import Logs
from trustream_core.kinds import Kind

BASELINE = "vw --lrq uv16"
RIVER = """
import msgspec
from river import optim, reco

class Link(msgspec.Struct):
    type: str
    src: str
    dst: str

step = optim.SGD(0.1)
model = reco.BiasedMF(n_factors=8, bias_optimizer=step, latent_optimizer=step, seed=0)
with open("links.jsonl", "rb") as log, open("peer.txt", "w") as out:
    for link in map(msgspec.json.Decoder(Link).decode, log):
        out.write(f"{model.predict_one(link.src, link.dst)}\\n")
        model.learn_one(link.src, link.dst, float(link.type == "trust"))
"""


def contestants() -> dict[str, list[str]]:
    ours = [
        sys.executable,
        "-m",
        "trustream",
        "replay",
        "links.jsonl",
        "--out",
        "out",
        "--no-profiles",
    ]
    wabbit = [sys.executable, "-m", "vowpalwabbit", "-d", "links.vw", "-p", "peer.txt", "--quiet"]
    wabbit += ["--loss_function", "logistic", "--link", "logistic", "-b", "24"]
    return {
        "trustream": ours,
        "trustream --preset paper": [*ours, "--preset", "paper"],
        BASELINE: [*wabbit, "--lrq", "uv16"],
        "vw, linear": wabbit,
        "River BiasedMF": [sys.executable, "-c", RIVER],
    }


def recorded(log: Path) -> pl.DataFrame:
    events = pl.concat(chunk.batch for chunk in Logs([log]))
    links = events.filter(pl.col("kind") <= Kind.DISTRUST)
    return links.select(
        "src", "dst", "ts", type=pl.Series(["trust", "distrust"]).gather(links["kind"])
    )


def write_inputs(links: pl.DataFrame, folder: Path) -> None:
    links.write_ndjson(folder / "links.jsonl")
    label = pl.when(pl.col("type") == "trust").then(1).otherwise(-1)
    src, dst = (pl.col(end).str.replace_all(r"[\s|:]", "_") for end in ("src", "dst"))
    lines = links.select(pl.format("{} |u {} |v {}", label, src, dst))
    lines.write_csv(folder / "links.vw", include_header=False, quote_style="never")


def measure(command: list[str], folder: Path) -> tuple[float, float]:
    """Seconds, and the peak memory in MB."""
    # A child's peak starts at its parent's, so a small process stands between the two.
    report = "import resource; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    go = "import subprocess, sys; subprocess.check_output(sys.argv[1:])"
    start = time.perf_counter()
    peak = subprocess.check_output(
        [sys.executable, "-S", "-c", f"{go}; {report}", *command], cwd=folder
    )
    return time.perf_counter() - start, int(peak) / 1024


def predicted(name: str, folder: Path) -> pl.Series:
    if name.startswith("trustream"):
        return pl.read_ndjson(
            folder / "out/predictions.jsonl", schema={"p_trust": pl.Float32}
        ).to_series()
    return pl.read_csv(folder / "peer.txt", has_header=False, schema={"p": pl.Float64}).to_series()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, help="in place of a generated one")
    parser.add_argument("--links", type=int, default=5_000_000)
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    links = recorded(options.log) if options.log else Community(options.users).links(options.links)

    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in contestants()}
    aucs = {}
    with TemporaryDirectory() as temporary:
        write_inputs(links, folder := Path(temporary))
        for _ in range(options.rounds):
            for name, command in contestants().items():
                runs[name].append(measure(command, folder))
                if name not in aucs:
                    aucs[name] = float(
                        roc_auc_score(links["type"] == "trust", predicted(name, folder))
                    )

    seconds = {name: median(run[0] for run in each) for name, each in runs.items()}
    print(f"{len(links):,} links, {os.cpu_count()} cores, medians of {options.rounds}")
    print_table(
        (
            (
                name,
                took,
                round(len(links) / took),
                seconds[BASELINE] / took,
                round(max(run[1] for run in runs[name])),
                aucs[name],
            )
            for name, took in seconds.items()
        ),
        ["", "seconds", "links/s", f"times {BASELINE}", "peak MB", "AUC"],
    )


if __name__ == "__main__":
    main()
