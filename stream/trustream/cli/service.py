"""`run` and `status`."""

from typing import Annotated, Literal

import typer

from trustream.cli.options import AsJson, Associations, KafkaOptions, SettingsOptions
from trustream.errors import UsageError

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
    from trustream.service import supervisor
    from trustream.service.plan import Plan
    from trustream.storage.associations import read_associations

    if http and role not in ("all", "server"):
        raise UsageError(f"a {role} answers no look-ups: --http needs --role all or --role server")
    flags = {
        "state": state,
        "refresh_every": refresh_every,
        "metrics_port": metrics_port,
        "http": http,
        "log_format": log_format,
    }
    plan = Plan(
        kafka.overrides(settings, **flags),
        settings.config,
        read_associations(associations) if associations else [],
        init_from,
        _moment(start_at),
        skip_lost_input,
    )
    supervisor.run(role, plan)


def status(
    kafka: KafkaOptions, settings: SettingsOptions, state: State = None, as_json: AsJson = False
) -> None:
    """Show the leader and its lag, and with --state the last snapshot and refresh.

    Example: trustream status --bootstrap-servers 127.0.0.1:9092 --state state
    """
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


COMMANDS = [run, status]
