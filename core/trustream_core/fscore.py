"""The F-score, and the cut of a score histogram that maximises it.

Only operators and array methods are used, so this serves JAX and NumPy without importing JAX.
"""

from typing import TYPE_CHECKING, Literal, TypeVar

import numpy as np

if TYPE_CHECKING:
    from jax import Array

Counts = TypeVar("Counts", "Array", np.ndarray)
Objective = Literal["macro", "positive", "negative"]


def f_score(hits: Counts, misses: Counts, false_alarms: Counts, beta: float = 1.0) -> Counts:
    """Return F-beta of true positives, false negatives and false positives, or 0 without any."""
    weighted = (1 + beta**2) * hits
    return weighted / (weighted + beta**2 * misses + false_alarms).clip(1e-30)


def precision_recall_f1(tally: np.ndarray) -> np.ndarray:
    """Return the three along a new first axis. The last axis of `tally` is (hits, decided, true).

    >>> precision_recall_f1(np.array([1, 1, 4])).tolist()
    [1.0, 0.25, 0.4]
    """
    hits, decided, true = np.moveaxis(tally, -1, 0)
    f1 = f_score(hits, true - hits, decided - hits)
    return np.array([hits / decided.clip(1), hits / true.clip(1), f1])


def f_scores(
    negatives: Counts, positives: Counts, objective: Objective, beta: float = 1.0
) -> Counts:
    """Return, for each k, the objective when the bins from k upwards are called positive."""
    misses = positives.cumsum(axis=-1) - positives
    rejections = negatives.cumsum(axis=-1) - negatives
    hits = positives.sum(axis=-1, keepdims=True) - misses
    false_alarms = negatives.sum(axis=-1, keepdims=True) - rejections
    positive = f_score(hits, misses, false_alarms, beta)
    negative = f_score(rejections, false_alarms, misses, beta)
    scores = {"positive": positive, "negative": negative, "macro": (positive + negative) / 2}
    return scores[objective]


def best_cut(
    negatives: Counts, positives: Counts, objective: Objective, beta: float = 1.0
) -> Counts:
    """Return the lowest bin to call positive. Among equally good cuts, it is the middle one.

    >>> int(best_cut(np.array([9.0, 0, 0, 0, 0]), np.array([0.0, 0, 0, 4, 4]), "macro"))
    2
    """
    scores = f_scores(negatives, positives, objective, beta)
    ties = (scores == scores.max(axis=-1, keepdims=True)).cumsum(axis=-1)
    return (2 * ties >= ties[..., -1:]).argmax(axis=-1)
