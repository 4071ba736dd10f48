"""The commands that need Kafka."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from trustream.cli.options import AsJson, Associations, Logs, ReadingOptions, SettingsOptions
from trustream.errors import UsageError

if TYPE_CHECKING:
    import polars as pl

    from trustream.settings.service import ServiceConfig

State = Annotated[
    str | None, typer.Option(metavar="DIR", help="The folder or URL that holds the snapshots.")
]
SHOWN_REJECTS = 5


@dataclass(frozen=True)
class KafkaOptions:
    bootstrap_servers: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Kafka's brokers.")
    ] = None
    prefix: Annotated[
        str | None, typer.Option(help="In place of trustream in the names of topics and groups.")
    ] = None

    def overrides(self, settings: SettingsOptions, **more: Any) -> dict[str, Any]:
        flags = asdict(self) | more
        return settings.overrides() | {f"service.{k}": v for k, v in flags.items() if v is not None}

    def load(self, settings: SettingsOptions, **more: Any) -> "ServiceConfig":
        from trustream.settings import load_settings

        return load_settings(self.overrides(settings, **more), settings.config).service


def run(
    kafka: KafkaOptions,
    settings: SettingsOptions,
    state: State = None,
    role: Annotated[
        Literal["all", "learner", "server", "refresher"],
        typer.Option(help="all is a learner, with a refresher beside it."),
    ] = "all",
    refresh_every: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The pause between profile refreshes.")
    ] = None,
    metrics_port: Annotated[
        int | None, typer.Option(metavar="PORT", help="Serve /metrics, /healthz and /readyz.")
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
    from trustream.service import supervisor
    from trustream.service.plan import Plan
    from trustream.storage.associations import read_associations

    flags = {"state": state, "refresh_every": refresh_every, "metrics_port": metrics_port}
    plan = Plan(
        kafka.overrides(settings, **flags),
        settings.config,
        read_associations(associations) if associations else [],
        init_from,
        _moment(start_at),
        skip_lost_input,
    )
    supervisor.run(role, plan)


def topics(
    kafka: KafkaOptions,
    settings: SettingsOptions,
    print_only: Annotated[
        bool, typer.Option("--print", help="List their settings and the ACLs; change nothing.")
    ] = False,
) -> None:
    """Create the topics that are missing, and check the others."""
    from trustream.cli.display import print_table
    from trustream.kafka.admin import Admin
    from trustream.kafka.cluster import Cluster
    from trustream.kafka.topics import access_of, ensure_topics, topics_of

    config = kafka.load(settings)
    names = Cluster("", config.prefix)
    wanted = topics_of(names, config.partitions)
    if print_only:
        configs = [" ".join(f"{k}={v}" for k, v in topic.config.items()) for topic in wanted]
        rows = [(t.name, t.partitions, text) for t, text in zip(wanted, configs, strict=True)]
        print_table(rows, ["topic", "partitions", "settings"])
        print()
        access = [(kind, name, ", ".join(allowed)) for kind, name, allowed in access_of(names)]
        print_table(access, ["resource", "name", "operations"])
    else:
        created = ensure_topics(Admin(Cluster.of(config)), config.partitions)
        print_table((t.name, "created" if t.name in created else "verified") for t in wanted)


def publish(
    logs: Logs, kafka: KafkaOptions, settings: SettingsOptions, reading: ReadingOptions
) -> None:
    """Send the events of logs to the events topic.

    Example: trustream publish ratings.csv --bootstrap-servers 127.0.0.1:9092
    """
    from trustream.cli.display import print_table, progress_bar, warn
    from trustream.service import transfer
    from trustream.storage.logs import read_logs
    from trustream.storage.ordering import held_back

    config, chunks = kafka.load(settings), read_logs(logs, reading.reading())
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
        transfer.publish(config, held_back(batches()))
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
    """Write the journal's events to a log, in the order in which they were applied."""
    from trustream.service import transfer

    print(f"{transfer.record(kafka.load(settings), out, follow):,} events are in {out}")


def status(
    kafka: KafkaOptions, settings: SettingsOptions, state: State = None, as_json: AsJson = False
) -> None:
    """Show the leader and its lag, and with --state the last snapshot and refresh."""
    from trustream.cli.display import print_json, print_table
    from trustream.service.status import status_of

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

    from trustream.codec.times import to_seconds

    seconds = to_seconds(pl.Series([written])).item()
    if seconds is None or not 0 <= seconds < 1e11:
        raise UsageError(f"--start-at {written}: expected earliest, latest, epoch time or ISO 8601")
    return seconds


COMMANDS = [run, topics, publish, record, status]
