"""Vectors as points on a plane."""

import numpy as np
from numpy.typing import NDArray

LANDMARKS = 120
STEPS = 40
NEAR = 0.1
"""Caps the weight of a pair that almost coincides."""


def flattened(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Sammon's mapping of shuffled rows, against the first few as landmarks.

    It starts from the principal components, which alone would put distinct groups on one spot.

    >>> corners = flattened(np.eye(4, dtype=np.float32).repeat(2, axis=0))[::2]
    >>> bool(np.linalg.norm(corners[:, None] - corners, axis=2)[np.triu_indices(4, 1)].min() > 1)
    True
    """
    centred = vectors - vectors.mean(axis=0)
    _, directions = np.linalg.eigh(centred[:LANDMARKS].T @ centred[:LANDMARKS])
    points = centred @ directions[:, -2:]
    points += np.random.default_rng(0).normal(0, 0.01, points.shape)  # so that ties can part
    wanted = _distances(centred)
    weights = 1 / (wanted + NEAR)
    weights /= weights.sum(axis=1, keepdims=True)
    for _ in range(STEPS):
        push = weights * wanted / np.maximum(_distances(points), 1e-3)
        points = (weights - push) @ points[:LANDMARKS] + push.sum(axis=1, keepdims=True) * points
    return points


def _distances(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    squares = (rows * rows).sum(axis=1)
    gaps = squares[:, None] + squares[:LANDMARKS] - 2 * rows @ rows[:LANDMARKS].T
    return np.sqrt(np.maximum(gaps, 0))
