"""The commands `replay` and `demo`."""

import shlex
import signal
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from trustream.cli.display import print_profile, print_table, progress_bar, warn
from trustream.cli.options import Associations, Logs, ReadingOptions, SettingsOptions

if TYPE_CHECKING:
    from trustream.replayer import Result

Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results.")]

SUMMARY_ROWS = {
    "events": "events applied",
    "skipped": "skipped",
    "rejected": "rejected",
    "users": "users",
    "predictions": "predictions",
    "auc": "AUC",
    "macro_f1": "macro-F1",
    "log_loss": "log loss",
    "threshold": "threshold",
    "profiles": "profiles",
    "profile_f1": "profile F1, held out",
    "seconds": "seconds",
}


def replay(
    logs: Logs,
    out: Out,
    settings: SettingsOptions,
    reading: ReadingOptions,
    resume: Annotated[
        Path | None, typer.Option(metavar="STATE", help="Go on from an earlier run's state folder.")
    ] = None,
    associations: Associations = None,
    format: Annotated[
        Literal["jsonl", "parquet"], typer.Option(help="Of the predictions and profiles.")
    ] = "jsonl",
) -> None:
    """Predict and learn each event of recorded logs, then profile the users.

    Examples:
      trustream replay ratings.csv --out out
      trustream replay stars.csv --trust-min 4 --distrust-max 2 --out out
      trustream replay today.jsonl --resume out/state --out out
    """
    options = {"resume": resume, "associations": associations, "format": format}
    _print_ending(_replay(logs, out, settings, **options, **asdict(reading)), out)


def demo(
    settings: SettingsOptions,
    out: Out = Path("demo-out"),
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives another community.")] = 0,
) -> None:
    """Generate a community and replay it. Needs no broker and no download.

    Example: trustream demo --out demo-out
    """
    from trustream.demo import write_log
    from trustream.outputs import STATE
    from trustream.refresh import profile_records

    log = write_log(out / "demo-community.jsonl", seed)
    result = _replay([log], out, settings)

    print("\nThe last predictions, each made before its answer was known:")
    last = result.predictions.select("src", "dst", "p_trust", "predicted", "actual").tail(5)
    print_table(last.iter_rows(), last.columns)
    src, dst, *_ = last.row(-1)
    for profile in profile_records(result.profiles.filter(given=False).head(1)):
        print("\nThe interests found for a user who gave none:")
        print_profile(profile, top=3)
    print("\nTry:", shlex.join(["trustream", "predict", src, dst, "--state", str(out / STATE)]))
    _print_ending(result, out)


def _replay(logs: list[Path], out: Path, settings: SettingsOptions, **options: Any) -> "Result":
    """Replay with a progress bar, and print the summary."""
    from trustream import replayer
    from trustream.compilation import use_cache

    # Like Ctrl-C, so that the unfinished files are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with progress_bar() as progress:
        use_cache()
        options |= {"settings": settings.overrides(), "config": settings.config}
        result = replayer.replay(logs, out, progress=progress, **options)
    summary = result.summary
    print_table(
        (name, summary[key]) for key, name in SUMMARY_ROWS.items() if summary[key] is not None
    )
    return result


def _print_ending(result: "Result", out: Path) -> None:
    from trustream.outputs import REPORT

    print(f"\nResults are in {out}. Open the report: {out / REPORT}")
    for warning in result.warnings:
        warn("warning", warning)


COMMANDS = [demo, replay]
