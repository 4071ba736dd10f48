"""The columns of a batch that every event has, as the engine's parts take them."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream_core.kinds import Kind

# NumPy compares a column with one of its own numbers much sooner than with a member of an enum.
QUERY, USER, FORGET = (np.uint8(kind) for kind in (Kind.QUERY, Kind.USER, Kind.FORGET))


class Events(NamedTuple):
    kinds: NDArray[np.uint8]
    src: pl.Series
    dst: pl.Series
    times: NDArray[np.float64]  # NaN where unknown

    @classmethod
    def of(cls, batch: pl.DataFrame) -> Self:
        return cls(batch["kind"].to_numpy(), batch["src"], batch["dst"], batch["ts"].to_numpy())
