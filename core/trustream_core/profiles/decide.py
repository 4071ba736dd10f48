"""From scores to labels."""

import numpy as np
from jaxtyping import Float32, Int32


def best_first(
    scores: Float32[np.ndarray, "users labels"], count: int
) -> tuple[Int32[np.ndarray, "users best"], Float32[np.ndarray, "users best"]]:
    """Each user's `count` best labels, and their scores."""
    order = np.argsort(-scores, axis=1, kind="stable")[:, :count].astype(np.int32)
    return order, np.take_along_axis(scores, order, axis=1)
