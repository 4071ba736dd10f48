"""The command `preview`, which shows how records would be read."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trustream.cli.display import print_json, printable, warn
from trustream.cli.options import AsJson, KafkaOptions, ReadingOptions, SettingsOptions
from trustream.errors import UsageError

if TYPE_CHECKING:
    from trustream.ingest.preview import PreviewedRecord


def preview(
    kafka: KafkaOptions,
    settings: SettingsOptions,
    reading: ReadingOptions,
    logs: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[LOG]...", help="Without one, the topics of the sources."),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, max=10_000, help="Records of each.")] = 10,
    oldest: Annotated[
        bool, typer.Option("--oldest", help="A topic's first records, in place of its last.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show what a few records of a log or a topic become. Nothing is learned or committed.

    Example: trustream preview --config trustream.toml --source ratings
    """
    chosen, how = kafka.load(settings), reading.reading()
    if logs or how.users:
        from trustream.ingest.files.logs import Logs

        files = Logs(logs or [], how, chosen.sources)
        found, warnings = files.preview(limit), files.warnings
    else:
        from trustream.service import commands

        found, warnings = commands.preview_topics(chosen, how.source, limit, oldest=oldest)
    for outcome in found:
        (print_json if as_json else _show)(outcome)
    counts = Counter(outcome.outcome for outcome in found)
    totals = f"{counts['event']} mapped, {counts['skipped']} skipped, {counts['rejected']} rejected"
    for warning in warnings:
        warn("warning", warning)
    if not counts["event"]:
        raise UsageError(f"no record became an event: {totals}")
    if not as_json:
        print(totals)


def _show(outcome: "PreviewedRecord") -> None:
    result = {
        "event": bytes(outcome.event).decode(),
        "skipped": "skipped",
        "rejected": f"rejected, {outcome.reason}: {outcome.detail}",
    }
    print(printable(f"{outcome.origin}  {outcome.raw}"))
    print(printable(f"  -> {result[outcome.outcome]}"))


COMMANDS = [preview]
