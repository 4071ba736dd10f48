"""A state as plain data, and two parts of an engine's: its graph, and that of a few users."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray


@dataclass(frozen=True)
class State:
    """Plain data that storage can write without knowing what it means, and without a pickle."""

    facts: dict[str, Any]
    """Small values that JSON can hold."""
    arrays: dict[str, NDArray[Any]]
    frames: dict[str, pl.DataFrame]


@dataclass(frozen=True)
class GraphView:
    """A copy of the users and links, without forgotten users, as a refresh reads them."""

    users: pl.DataFrame
    """A row per user, oldest first: `user`, and `name`, `labels`, `text`, `vector` or null."""
    pairs: NDArray[np.uint32]
    """[links, 2]: positions in `users`, the lower one first. Sorted, with each pair once."""
    relations: NDArray[np.uint8]
    """[links, 2]: the `Relation` bits from the first user to the second, and back."""

    @classmethod
    def of(cls, state: State) -> Self:
        """Return the graph in an engine's exported state."""
        return cls(state.frames["users"], state.arrays["pairs"], state.arrays["relations"])


def excerpt(state: State, users: list[str]) -> State:
    """Return the state of these users alone. It loads quickly, and gives them the same answers."""
    everyone, arrays = state.frames["users"], state.arrays
    kept = everyone["user"].is_in(users).to_numpy()
    among = kept[arrays["pairs"][:, 0]] & kept[arrays["pairs"][:, 1]]
    parts = {
        "pairs": np.flatnonzero(kept).searchsorted(arrays["pairs"][among]).astype(np.uint32),
        "relations": arrays["relations"][among],
        # Two for each user, after the two of the prior.
        "records": arrays["records"][np.append(True, kept).repeat(2)],
    }
    frames = state.frames | {"users": everyone.filter(kept)}
    return replace(state, arrays=arrays | parts, frames=frames)
