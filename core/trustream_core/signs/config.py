"""Settings of the sign model."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Interval


@dataclass(frozen=True)
class SignConfig:
    rank: Annotated[int, Interval(ge=1, le=256)] = 8
    """Length of a user's source row and target row."""
    radius: Annotated[float, Interval(gt=0, le=100)] = 2.5
    """The max-norm bound: no row grows longer than this."""
    rate: Annotated[float, Interval(gt=0, le=10)] = 0.4
    """Step size of the rows."""
