"""Bounds on the population, and so on memory. An event that would pass one is dead-lettered."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Interval


@dataclass(frozen=True)
class Caps:
    # The link table has 27 bits for a row, and forgotten users hold theirs until a sweep.
    users: Annotated[int, Interval(ge=2, le=100_000_000)] = 50_000_000
    links: Annotated[int, Interval(ge=1, le=1_000_000_000)] = 1_000_000_000
    """Pairs of users with any relation, in either direction."""
    labels: Annotated[int, Interval(ge=1)] = 10_000
    """Different labels in use."""
