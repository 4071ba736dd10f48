"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from trustream.errors import UsageError
from trustream.ingest.reading import EdgeType, Order, Reading

if TYPE_CHECKING:
    from trustream.settings import Settings

Logs = Annotated[
    list[Path],
    typer.Argument(
        metavar="LOG...",
        help="JSON Lines, CSV, TSV, edge lists or Parquet, compressed or not; - is standard input.",
    ),
]
Associations = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Sets of labels that belong together, one on each line."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _setting(*names: str, **details: Any) -> Any:
    return typer.Option(*names, rich_help_panel="Settings", **details)


def _reading(**details: Any) -> Any:
    return typer.Option(rich_help_panel="Reading logs", **details)


@dataclass(frozen=True)
class SettingsOptions:
    preset: Annotated[
        Literal["default", "paper"] | None, _setting(help="paper: both models of the paper.")
    ] = None
    profiles: Annotated[
        bool | None, _setting("--profiles/--no-profiles", help="Refresh interest profiles.")
    ] = None
    assignments: Annotated[
        list[str] | None, _setting("--set", metavar="KEY=VALUE", help="As in signs.rank=16.")
    ] = None
    config: Annotated[Path | None, _setting(metavar="FILE", help="Settings in TOML.")] = None

    def overrides(self) -> dict[str, Any]:
        """Return the settings given on the command line, by dotted key."""
        from trustream.settings import with_flags

        chosen: dict[str, Any] = {}
        for assignment in self.assignments or []:
            key, equals, value = assignment.partition("=")
            if not equals:
                raise UsageError(f"--set {assignment}: expected KEY=VALUE")
            chosen[key.strip()] = value.strip()
        return with_flags(chosen, self.preset, self.profiles)

    def load(self) -> "Settings":
        from trustream.settings import load_settings

        return load_settings(self.overrides(), self.config)


@dataclass(frozen=True)
class ReadingOptions:
    source: Annotated[
        str | None,
        _reading(metavar="TOPIC", help="Which source of --config maps the records, or none."),
    ] = None
    columns: Annotated[
        str | None, _reading(help="In order (dst,src,-,sign) or by header (src=buyer,dst=seller).")
    ] = None
    edge_type: Annotated[
        EdgeType | None, _reading(help="What each row of an unsigned list is.")
    ] = None
    trust_min: Annotated[float | None, _reading(help="The lowest rating that is trust.")] = None
    distrust_max: Annotated[float | None, _reading(help="The highest one that is distrust.")] = None
    time_format: Annotated[
        str | None, _reading(help="For dates other than ISO: %d/%m/%Y, or spreadsheet.")
    ] = None
    encoding: Annotated[str, _reading(help="As in cp1252 or utf-16.")] = "utf-8"
    order: Annotated[
        Order | None, _reading(help="By default, time for tables that have times, else file.")
    ] = None
    users: Annotated[
        Path | None, _reading(metavar="FILE", help="A table of user, labels and text.")
    ] = None

    def reading(self) -> Reading:
        return Reading(**asdict(self))


@dataclass(frozen=True)
class KafkaOptions:
    bootstrap_servers: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Kafka's brokers.")
    ] = None
    prefix: Annotated[
        str | None, typer.Option(help="In place of trustream in the names of topics and groups.")
    ] = None
    kafka_config: Annotated[
        str | None, typer.Option(metavar="FILE", help="librdkafka properties: SASL, TLS and more.")
    ] = None

    def overrides(self, settings: SettingsOptions, **more: Any) -> dict[str, Any]:
        flags = asdict(self) | more
        return settings.overrides() | {f"service.{k}": v for k, v in flags.items() if v is not None}

    def load(self, settings: SettingsOptions, **more: Any) -> "Settings":
        from trustream.settings import load_settings

        return load_settings(self.overrides(settings, **more), settings.config)


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Offer each field of a dataclass parameter as an option, which typer does not do itself."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if is_dataclass(p.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @functools.wraps(command)
    def grouped(**options: Any) -> None:
        for name, group in groups.items():
            options[name] = group(**{member: options.pop(member) for member in members[name]})
        command(**options)

    flat = [p for name in parameters for p in members.get(name, {name: parameters[name]}).values()]
    grouped.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    grouped.__annotations__ = {p.name: p.annotation for p in flat}
    return grouped
