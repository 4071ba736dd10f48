"""The form in which state leaves a component and comes back."""

from dataclasses import dataclass
from typing import Any

import polars as pl
from numpy.typing import NDArray


@dataclass(frozen=True)
class State:
    """Plain data that storage can write without knowing what it means, and without a pickle."""

    facts: dict[str, Any]
    """Small values that JSON can hold."""
    arrays: dict[str, NDArray[Any]]
    frames: dict[str, pl.DataFrame]
