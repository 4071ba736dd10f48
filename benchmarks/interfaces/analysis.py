"""A refresh, the report and `evaluate`, on links whose users describe themselves."""

from functools import cache, partial

import trustream
from benchmarks.harness import shapes
from benchmarks.harness.clocks import TRUSTREAM, time_call, time_command
from benchmarks.harness.tables import Figures, print_table
from benchmarks.harness.trial import Trial

LINKS = 50_000
SHAPES = {
    "plain": lambda links: links,
    "all-new users": shapes.new_users,
    "one hub": shapes.one_hub,
}


def run(trial: Trial) -> None:
    links = trial.links(LINKS).scan().collect()
    with trial.folder() as folder:
        log = cache(lambda shape: shapes.described_log(folder / shape, SHAPES[shape](links)))
        replayed = cache(lambda shape: trustream.replay(log(shape)))  # which compiles

        def refresh(shape: str) -> Figures:
            model = replayed(shape).model
            model.refresh = None
            return time_call(model.refresh_profiles)

        def report(shape: str) -> Figures:
            return time_call(replayed(shape).write_report, folder / "report.html")

        contestants = {
            **{f"refresh, {shape}": partial(refresh, shape) for shape in SHAPES},
            **{f"report, {shape}": partial(report, shape) for shape in SHAPES},
            "evaluate --splits 1, as a command": lambda: time_command(
                *TRUSTREAM, "evaluate", log("plain"), "--splits=1"
            ),
        }
        print_table(f"Analysis: {len(links):,} links", trial.in_turns(contestants))
