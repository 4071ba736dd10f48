"""The options for reading logs. `--help` imports this module, so it must stay light."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from trustream.errors import UsageError
from trustream_core.graph.kinds import Kind

# A row of an unsigned list can be any link but a removal. Those without a prediction come first.
_EDGE_KINDS = [kind for kind in Kind if kind.effect.sets and not kind.effect.is_answered]
_EDGE_KINDS += [kind for kind in Kind if kind.effect.is_answered]
EdgeType: TypeAlias = Literal[*(kind.name.lower() for kind in _EDGE_KINDS)]  # type: ignore[valid-type]
Order = Literal["file", "time", "shuffle"]
Scale = tuple[float, float]
"""The lowest rating that is trust, and the highest that is distrust."""


@dataclass(frozen=True)
class Reading:
    source: str | None = None
    """Which of the `[[sources]]` maps the logs: its topic, its number from 1, or `none`."""
    columns: str | None = None
    """By position, as in `dst,src,-,sign`, or by header, as in `src=buyer,dst=seller`."""
    edge_type: EdgeType | None = None
    """The type of every row of an unsigned list."""
    trust_min: float | None = None
    distrust_max: float | None = None
    """Ratings between the two are skipped. Without them, the rating's sign decides."""
    time_format: str | None = None
    """A `strptime` pattern, for dates that are not ISO 8601; or `spreadsheet`, or `epoch`."""
    encoding: str = "utf-8"
    order: Order | None = None
    """By default, time order for tables with times, and file order for everything else."""
    users: Any = None
    """A file or a frame of user, labels and text, which is read before the logs."""

    @property
    def scale(self) -> Scale | None:
        if self.trust_min is None or self.distrust_max is None:
            return None
        return self.trust_min, self.distrust_max

    def __post_init__(self) -> None:
        if (self.trust_min is None) != (self.distrust_max is None):
            raise UsageError("give both --trust-min and --distrust-max, or neither")
        if self.trust_min is not None and not self.trust_min > (self.distrust_max or 0):
            raise UsageError("--trust-min must be above --distrust-max")
        if self.source not in (None, "none") and (self.columns or self.edge_type):
            raise UsageError("--source names the fields: leave out --columns and --edge-type")
        for name, kind in (("order", Order), ("edge_type", EdgeType)):
            if getattr(self, name) not in (None, *get_args(kind)):
                raise UsageError(f"{name} must be one of {', '.join(get_args(kind))}")
