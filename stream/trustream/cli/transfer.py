"""`publish` and `record`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trustream.cli.options import KafkaOptions, Logs, ReadingOptions, SettingsOptions
from trustream.errors import UsageError

if TYPE_CHECKING:
    import polars as pl

SHOWN_REJECTS = 5


def publish(
    logs: Logs, kafka: KafkaOptions, settings: SettingsOptions, reading: ReadingOptions
) -> None:
    """Send the events of logs to the events topic.

    Example: trustream publish ratings.csv --bootstrap-servers 127.0.0.1:9092
    """
    from trustream.cli.display import print_table, progress_bar, warn
    from trustream.service import transfer
    from trustream.storage import logs as files
    from trustream.storage.ordering import held_back

    chosen = kafka.load(settings)
    chunks = files.Logs(logs, reading.reading(), chosen.sources)
    counts = Counter(published=0, skipped=0, rejected=0)

    def batches() -> Iterator["pl.DataFrame"]:
        for batch, dead_letters, skipped in chunks:
            for letter in dead_letters[: max(SHOWN_REJECTS - counts["rejected"], 0)]:
                warn("warning", f"rejected {letter.origin}: {letter.detail}")
            counts.update(published=len(batch), skipped=skipped, rejected=len(dead_letters))
            progress("Reading", chunks.progress)
            yield batch
        progress("Publishing", None)

    with progress_bar() as progress:
        # A fault can show at the very end of a log, and what was sent cannot be taken back.
        transfer.publish(chosen, held_back(batches()))
    print_table(counts.items())
    for doubt in chunks.doubts:
        warn("warning", doubt)
    if not counts["published"]:
        raise UsageError("there is no valid event to publish")


def record(
    out: Annotated[Path, typer.Option(metavar="LOG", help="JSON Lines; .gz or .zst compresses.")],
    kafka: KafkaOptions,
    settings: SettingsOptions,
    follow: Annotated[bool, typer.Option("--follow", help="Go on until Ctrl-C.")] = False,
) -> None:
    """Write the journal's events to a log, in the order in which they were applied.

    Example: trustream record --out events.jsonl.gz --bootstrap-servers 127.0.0.1:9092
    """
    from trustream.cli.display import progress_bar
    from trustream.service import transfer

    with progress_bar() as progress:
        progress("Recording", None)
        count = transfer.record(kafka.load(settings), out, follow)
    print(f"{count:,} events are in {out}")


COMMANDS = [publish, record]
