"""The `evaluate` command, and the tables that it prints."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trustream.cli.display import print_json, print_table, progress_bar, warn
from trustream.cli.options import AsJson, Associations, Logs, ReadingOptions, SettingsOptions

if TYPE_CHECKING:
    from trustream.evaluate import Figure, links, profiles


def evaluate(
    logs: Logs,
    settings: SettingsOptions,
    reading: ReadingOptions,
    models: Annotated[
        str,
        typer.Option(
            metavar="A,B",
            help="default and paper; for profiles also svm, label-propagation, mlp-ia and gcn.",
            show_default="all",
        ),
    ] = "",
    splits: Annotated[int, typer.Option(min=1, help="How many random fifths to hold out.")] = 3,
    truth: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Users' true labels, in place of splits.")
    ] = None,
    associations: Associations = None,
    as_json: AsJson = False,
) -> None:
    """Compare models on a log's links and labelled users.

    Example: trustream evaluate ratings.csv --splits 5
    """
    from trustream.compilation import use_cache
    from trustream.evaluate import run
    from trustream.ingest.files import logs as files
    from trustream.ingest.files.labels import read_associations, read_truth

    chosen = settings.load()
    with progress_bar() as progress:
        use_cache()
        found = run.evaluate(
            files.Logs(logs, reading.reading(), chosen.sources),
            chosen,
            models=models.replace(",", " ").split(),
            splits=splits,
            truth=read_truth(truth, reading.encoding) if truth else None,
            associations=read_associations(associations, reading.encoding) if associations else (),
            progress=progress,
        )
    for warning in found.read.warnings():
        warn("warning", warning)
    if as_json:
        print_json(found)
        return
    if found.stream and found.held_out:
        _print_links("Stream, each predicted before it is learned", found.stream)
        _print_links("Held out, after one pass over the other 80%", found.held_out)
    if found.profiles:
        _print_profiles(found.profiles)


def _print_links(title: str, comparison: "links.SignComparison") -> None:
    print(f"{title}: {comparison.links:,} links")
    rows = (
        [name, *(_text(figure, comparison.splits) for figure in figures.values())]
        for name, figures in comparison.models.items()
    )
    print_table(rows, ["model", "AUC", "macro-F1", "log loss", "calibration error"])
    print()


def _print_profiles(comparison: "profiles.ProfileComparison") -> None:
    from msgspec.structs import astuple

    def row(
        model: str, over: str, quality: "profiles.ProfileQuality", top_k: "profiles.ProfileQuality"
    ) -> list[str]:
        figures = [*astuple(quality), top_k.f1]
        return [over, model, *(_text(figure, comparison.splits) for figure in figures)]

    reports = comparison.models.items()
    rows = [row(name, "micro", r.decided.micro, r.top_k.micro) for name, r in reports]
    rows += [row(name, "macro", r.decided.macro, r.top_k.macro) for name, r in reports]
    labels = dict.fromkeys(label for _, r in reports for label in r.decided.labels)
    by_label = [
        row(name, label, r.decided.labels[label], r.top_k.labels[label])
        for label in labels
        for name, r in reports
    ]
    header = ["model", "precision", "recall", "F1", "top-k F1"]
    print(f"Profiles of {comparison.users:,} users whose labels were hidden")
    print_table(by_label, ["label", *header])
    print()
    print_table(rows, ["average", *header])
    for name, reason in comparison.skipped.items():
        print(f"{name} did not run: {reason}")


def _text(figure: "Figure | None", splits: int) -> str:
    if figure is None:
        return "-"
    return f"{figure.mean:.3f}" + (f" ±{figure.spread:.3f}" if splits > 1 else "")


COMMANDS = [evaluate]
