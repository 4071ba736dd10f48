"""The engine's users and links, as a refresh sees them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.engine.state import State


@dataclass(frozen=True)
class GraphView:
    """A copy that later events do not touch. Forgotten users and their links are not in it."""

    users: pl.DataFrame
    """A row per user, oldest first: `user`, and `name`, `labels`, `text`, `vector` or null."""
    pairs: NDArray[np.uint32]
    """[links, 2]: positions in `users`, the lower one first. Sorted, with each pair once."""
    relations: NDArray[np.uint8]
    """[links, 2]: the `Relation` bits from the first user to the second, and back."""

    @classmethod
    def of(cls, state: State) -> Self:
        """The graph in an engine's exported state."""
        return cls(state.frames["users"], state.arrays["pairs"], state.arrays["relations"])
