"""The part of a state that concerns a few users."""

from dataclasses import replace

import numpy as np

from trustream.engine.state import State


def excerpt(state: State, users: list[str]) -> State:
    """It answers for these users as the whole does, and an engine loads it in no time."""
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
