"""Ridge regression from the labelled users to everyone.

Each function prepares what does not depend on the labels, and returns the regression.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float32
from scipy.sparse.linalg import LinearOperator, cg

from trustream_core.profiles.features import Features, gram_power
from trustream_core.profiles.matrices import Factors, blocks, squared_lengths, times, transposed

Targets = Float32[np.ndarray, "labelled labels"]
Scores = Float32[np.ndarray, "users labels"]
Regression = Callable[[Targets], Scores]

LANDMARKS = 256
MOST_ROWS = 30_000
"""A few hundred weights a label gain nothing from more examples than this."""


def wide_ridge(features: Factors, labelled: np.ndarray, penalty: float) -> Regression:
    """F L' (L L' + penalty I)^-1 Y, for the labelled rows L of F, by conjugate gradients."""
    known = [features[0][labelled], *features[1:]]
    kernel = [*known, *transposed(known)]

    def regress(targets: Targets) -> Scores:
        def multiply(flat: np.ndarray) -> np.ndarray:
            return times(kernel, flat.reshape(targets.shape)).ravel() + penalty * flat

        system = LinearOperator((targets.size, targets.size), multiply, dtype=np.float32)
        dual, _ = cg(system, targets.ravel(), rtol=0.02, maxiter=10)
        return times([*features, *transposed(known)], dual.reshape(targets.shape))

    return regress


def narrow_ridge(
    features_of: Callable[[slice | np.ndarray], Features], users: int, labelled: np.ndarray
) -> Regression:
    """An exact fit on a few dense columns, with the penalty that cross-validates best."""
    known = features_of(labelled[:MOST_ROWS])
    mean = known.mean(axis=0)
    known -= mean
    values, axes = np.linalg.eigh((known.T @ known).astype(np.float64))
    values = values.clip(0)
    penalties = (values.mean() + 1e-3) * np.logspace(-2, 2, 33)[:, None]
    kept = values / (values + penalties)

    def regress(targets: Targets) -> Scores:
        targets = targets[:MOST_ROWS]
        along = axes.T @ (known.T @ targets)
        # Generalised cross-validation: the residual, over the squared degrees of freedom left.
        explained = ((2 - kept) / (values + penalties)) @ (along**2).sum(axis=1)
        left = np.maximum(len(known) - 1 - kept.sum(axis=1), 1e-3)
        penalty = penalties[np.argmin(((targets**2).sum() - explained) / left**2)]
        weights = (axes @ (along / (values + penalty)[:, None])).astype(np.float32)
        scores = [features_of(rows) @ weights for rows in blocks(users, len(mean))]
        return np.vstack(scores) - mean @ weights

    return regress


def gaussian_ridge(vectors: Features, examples: np.ndarray, labelled: np.ndarray) -> Regression:
    """Ridge with the kernel exp(-|x - y|^2 / 2), through the first few `examples` (Nyström)."""
    landmarks = vectors[examples[:LANDMARKS]]

    def nearness(rows: Features) -> Features:
        exponent = rows @ landmarks.T
        exponent -= squared_lengths(rows) / 2
        exponent -= squared_lengths(landmarks).T / 2
        return np.exp(exponent, out=exponent)

    whiten = gram_power(nearness(landmarks), -1 / 2)
    return narrow_ridge(lambda rows: nearness(vectors[rows]) @ whiten, len(vectors), labelled)
