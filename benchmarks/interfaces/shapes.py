"""Each shape of input, small and large, replayed without profiles, saved and loaded."""

import time
from functools import partial

import trustream
from benchmarks.harness.clocks import time_call, with_rate
from benchmarks.harness.shapes import SHAPES, written
from benchmarks.harness.tables import Figures, print_table, with_ratios
from benchmarks.harness.trial import Trial

SMALL, LARGE = 1000, 300_000


def run(trial: Trial) -> None:
    links = trial.links(LARGE).scan().collect()

    def measure(shape: str) -> Figures:
        lines = SHAPES[shape](links)
        with trial.folder() as folder:
            replay = partial(trustream.replay, out=folder / "out", profiles=False)
            small = time_call(replay, written(folder / "small.jsonl", lines[:SMALL]))
            large = time_call(replay, written(folder / "large.jsonl", lines))
            start = time.perf_counter()
            model = trustream.load(folder / "out/state")
            model.predict("ann", "bob")  # the tables are built on first use
            loading = time.perf_counter() - start
            return with_rate(len(links), large) | {
                f"seconds for {SMALL:,}": small["seconds"],
                "seconds to save": time_call(model.save, folder / "saved")["seconds"],
                "seconds to load": loading,
            }

    rows = trial.in_turns({shape: partial(measure, shape) for shape in SHAPES}, warm_up=True)
    print_table(f"Shapes: a replay of {len(links):,} events", with_ratios(rows))
