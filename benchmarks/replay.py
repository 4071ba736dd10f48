"""`trustream replay --no-profiles` beside Vowpal Wabbit and River, as whole processes.

Each reads the same links, predicts each one before learning it, and writes the predictions.
trustream also validates the events, scores itself, writes its report and saves its state.

Vowpal Wabbit reads its own text format, whose making is not timed, and writes one number a line.
Its cache file speeds up only later passes, so it has none. `-b 24` keeps the collisions among a
million users few. Its wheel parses in a second thread. On short lines `--onethread` is faster, and
only the native program has it, so that is run as well if `vw` is on the PATH. Neither peer is tuned
for accuracy.
"""

import shutil
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks import peers
from benchmarks.harness.clocks import TRUSTREAM, time_command, with_rate
from benchmarks.harness.inputs import ANSWER, Links, auc
from benchmarks.harness.tables import Figures, print_table, with_ratios
from benchmarks.harness.trial import Trial

LINKS = 5_000_000
WHEEL, NATIVE = (sys.executable, "-m", "vowpalwabbit"), ("vw", "--onethread")
WABBIT_OPTIONS = "--quiet", "-b", "24", "--loss_function", "logistic", "--link", "logistic"
WABBIT_MODELS = {"--lrq uv16": ("--lrq", "uv16"), "linear": ()}


def run(trial: Trial) -> None:
    links = trial.links(LINKS)
    programs = {"wheel": WHEEL}
    if shutil.which("vw"):
        programs["--onethread"] = NATIVE
    else:
        print("There is no vw on the PATH, so its fastest set-up is left out.", file=sys.stderr)
    contestants = {
        "trustream": ours,
        "trustream --preset paper": partial(ours, options=["--preset=paper"]),
        **{
            f"Vowpal Wabbit {model}, {way}": partial(wabbit, command=[*program, *options])
            for model, options in WABBIT_MODELS.items()
            for way, program in programs.items()
        },
        "River BiasedMF": river,
    }

    def measure(name: str) -> Figures:
        with trial.folder() as folder:
            cost, answers = contestants[name](links, folder)
            return with_rate(links.count, cost) | {"AUC": auc(answers)}

    rows = trial.in_turns({name: partial(measure, name) for name in contestants})
    print_table(f"Replay of {links.count:,} links", with_ratios(rows))


def ours(links: Links, folder: Path, options: Sequence[str] = ()) -> tuple[Figures, pl.DataFrame]:
    cost = time_command(
        *TRUSTREAM, "replay", links.path, "--out", folder, "--no-profiles", *options
    )
    return cost, pl.read_ndjson(folder / "predictions.jsonl", schema=ANSWER)


def wabbit(links: Links, folder: Path, command: Sequence[str]) -> tuple[Figures, pl.DataFrame]:
    log, out = folder / "links.vw", folder / "predictions.txt"
    label = pl.when(pl.col("type") == "trust").then(1).otherwise(-1)
    src, dst = (pl.col(end).str.replace_all(r"[\s|:]", "_") for end in ("src", "dst"))
    lines = links.scan().select(pl.format("{} |u {} |v {}", label, src, dst))
    lines.sink_csv(log, include_header=False, quote_style="never")
    cost = time_command(*command, *WABBIT_OPTIONS, "-d", log, "-p", out)
    p_trust = pl.read_csv(out, has_header=False, schema={"p_trust": pl.Float64})
    return cost, links.scan().select(actual="type").collect().hstack(p_trust)


def river(links: Links, folder: Path) -> tuple[Figures, pl.DataFrame]:
    out = folder / "predictions.jsonl"
    cost = time_command(*peers.command("biased_mf.py"), links.path, out)
    return cost, pl.read_ndjson(out, schema=ANSWER)
