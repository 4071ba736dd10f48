"""The commands that work with Kafka."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from trustream.cli.display import print_json, print_table, progress_bar, warn
from trustream.cli.options import (
    AsJson,
    Associations,
    KafkaOptions,
    Logs,
    ReadingOptions,
    SettingsOptions,
)
from trustream.errors import TrustreamError, UsageError

if TYPE_CHECKING:
    import polars as pl

SHOWN_REJECTS = 5

State = Annotated[
    str | None, typer.Option(metavar="DIR", help="The folder or URL that holds the snapshots.")
]


def run(
    kafka: KafkaOptions,
    settings: SettingsOptions,
    state: State = None,
    role: Annotated[
        Literal["all", "learner", "server", "refresher"],
        typer.Option(help="all is a learner, a refresher and, with --http, a server."),
    ] = "all",
    refresh_every: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The pause between profile refreshes.")
    ] = None,
    metrics_port: Annotated[
        int | None, typer.Option(metavar="PORT", help="Serve /metrics, /healthz and /readyz.")
    ] = None,
    http: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve look-ups, with OpenAPI.")
    ] = None,
    log_format: Annotated[
        Literal["text", "json"] | None, typer.Option(help="Of the lines on standard error.")
    ] = None,
    associations: Associations = None,
    init_from: Annotated[
        str | None, typer.Option(metavar="STATE", help="Begin with a replay's state, or a backup.")
    ] = None,
    start_at: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Where a first run reads: earliest, latest or a time."),
    ] = None,
    skip_lost_input: Annotated[
        bool, typer.Option("--skip-lost-input", help="Go on although unread events are gone.")
    ] = False,
) -> None:
    """Learn from the events topic, and publish predictions and profiles exactly once.

    Example: trustream run --bootstrap-servers 127.0.0.1:9092 --state state
    """
    from trustream.ingest.files.labels import read_associations
    from trustream.service import supervisor
    from trustream.service.options import RunOptions

    if http and role not in ("all", "server"):
        raise UsageError(f"a {role} answers no look-ups: --http needs --role all or --role server")
    flags = {
        "state": state,
        "refresh_every": refresh_every,
        "metrics_port": metrics_port,
        "http": http,
        "log_format": log_format,
    }
    options = RunOptions(
        kafka.overrides(settings, **flags),
        settings.config,
        read_associations(associations) if associations else [],
        init_from,
        _moment(start_at),
        skip_lost_input,
    )
    supervisor.run(role, options)


def status(
    kafka: KafkaOptions, settings: SettingsOptions, state: State = None, as_json: AsJson = False
) -> None:
    """Show the leader and its lag, and with --state the last snapshot and refresh.

    Example: trustream status --bootstrap-servers 127.0.0.1:9092 --state state
    """
    from trustream.service.commands import status_of

    found = status_of(kafka.load(settings, state=state))
    if as_json:
        print_json(found)
    else:
        found["standbys"] = ", ".join(found["standbys"]) or None
        print_table((key.replace("_", " "), value) for key, value in found.items())


def _moment(written: str | None) -> str | float | None:
    if written in (None, "earliest", "latest"):
        return written
    import polars as pl

    from trustream.ingest.times import to_seconds

    seconds = to_seconds(pl.Series([written])).item()
    if seconds is None or not 0 <= seconds < 1e11:
        raise UsageError(f"--start-at {written}: expected earliest, latest, epoch time or ISO 8601")
    return seconds


def topics(
    kafka: KafkaOptions,
    settings: SettingsOptions,
    print_only: Annotated[
        bool, typer.Option("--print", help="List their settings and the ACLs; change nothing.")
    ] = False,
    use: Annotated[
        Literal["run", "server", "topics", "publish", "record", "status", "consumer"],
        typer.Option("--for", help="With --print: whose ACLs to list."),
    ] = "run",
) -> None:
    """Create the topics that are missing, and check the others.

    Example: trustream topics --bootstrap-servers 127.0.0.1:9092
    """
    from trustream.kafka.access import access_of
    from trustream.kafka.admin import Admin
    from trustream.kafka.cluster import Cluster, sources_of
    from trustream.kafka.topics import REPLICAS, ensure_topics, topics_of, unsafe_topics

    chosen = kafka.load(settings)
    config = chosen.service
    names = Cluster("", config.prefix, sources_of(chosen))
    wanted = topics_of(names, config.partitions)
    if print_only:
        replicas = config.replicas or REPLICAS
        rows = [
            (t.name, t.partitions, replicas, " ".join(map("=".join, t.config(replicas).items())))
            for t in wanted
        ]
        print_table(rows, ["topic", "partitions", "replicas", "settings"])
        print()
        allowed: dict[tuple[str, str], list[str]] = {}
        for kind, name, operation in access_of(names, use):
            allowed.setdefault((kind, name), []).append(operation)
        access = [(*resource, ", ".join(operations)) for resource, operations in allowed.items()]
        print_table(access, ["resource", "name", "operations"])
    else:
        admin = Admin(Cluster.of(chosen))
        created, unsafe = ensure_topics(admin, config.partitions, "topics"), unsafe_topics(admin)
        outcomes = dict.fromkeys(created, "created") | dict.fromkeys(unsafe, "unsafe")
        print_table((topic.name, outcomes.get(topic.name, "verified")) for topic in wanted)
        if unsafe:
            raise TrustreamError("\n".join(unsafe.values()))


def schema(
    record: Annotated[
        Literal["event", "prediction", "profile", "dead-letter"], typer.Argument(metavar="RECORD")
    ],
) -> None:
    """Print the JSON Schema of an event, prediction, profile or dead-letter.

    Example: trustream schema prediction > prediction.json
    """
    import json

    from trustream.integrations.serialization import schema_of

    print(json.dumps(schema_of(record), indent=2))


def publish(
    logs: Logs, kafka: KafkaOptions, settings: SettingsOptions, reading: ReadingOptions
) -> None:
    """Send the events of logs to the events topic.

    Example: trustream publish ratings.csv --bootstrap-servers 127.0.0.1:9092
    """
    from trustream.ingest.files import logs as files
    from trustream.ingest.files.ordering import spooled
    from trustream.service import commands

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
        commands.publish(chosen, spooled(batches()))
    print_table(counts.items())
    for warning in chunks.warnings:
        warn("warning", warning)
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
    from trustream.service import commands

    with progress_bar() as progress:
        progress("Recording", None)
        count = commands.record(kafka.load(settings), out, follow)
    print(f"{count:,} events are in {out}")


COMMANDS = [run, status, topics, schema, publish, record]
