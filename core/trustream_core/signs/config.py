"""Settings of the sign model."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Interval


@dataclass(frozen=True)
class SignConfig:
    rank: Annotated[int, Interval(ge=1, le=256)] = 8
    """Length of a user's source row and target row."""
    radius: Annotated[float, Interval(gt=0, le=100)] = 2.5
    """The max-norm bound: no row grows longer than this."""
    rate: Annotated[float, Interval(gt=0, le=10)] = 0.4
    """Step size of the rows."""
    objective: Literal["macro", "trust", "distrust"] = "macro"
    """What the default model's threshold maximises: one class's F-score, or the mean of both."""
    beta: Annotated[float, Interval(gt=0, le=100)] = 1.0
    """How many times as much that F-score weighs recall as precision."""
