"""Ranking labels by score, deciding them by a threshold, and counting the hits."""

from collections.abc import Iterable
from statistics import median_low

import jax
import numpy as np
from jaxtyping import Bool, Int
from scipy.sparse import csr_array

from trustream_core import fscore
from trustream_core.profiles.data import Ranking, Scores
from trustream_core.profiles.matrices import TINY, blocks

MOST_DECIDED = 32
BINS = 100
TOLERANCE = 0.002
"""F1 is flat around its best threshold. The exact peak is noise, and each move changes profiles."""

_f_scores = jax.jit(fscore.f_scores, static_argnums=2)


def rank(
    columns: Iterable[Scores], users: int, top_scores: int, exclusive: bool = False
) -> Ranking:
    """Return each user's best labels, from the scores of one block of labels after another.

    Only the best is marked as `decided`. Scores of `exclusive` labels are scaled to sum to 1.
    """
    labels, scores = np.zeros((users, 0), np.int32), np.zeros((users, 0), np.float32)
    total, seen = np.zeros((users, 1), np.float32), 0
    for block in columns:
        indices = seen + np.arange(block.shape[1], dtype=np.int32)
        seen += len(indices)
        total += block.sum(axis=1, keepdims=True)
        labels = np.hstack([labels, np.broadcast_to(indices, block.shape)])
        scores = np.hstack([scores, block], dtype=np.float32)
        for rows in blocks(*scores.shape):
            order = np.argsort(-scores[rows], axis=1, kind="stable")
            labels[rows] = np.take_along_axis(labels[rows], order, axis=1)
            scores[rows] = np.take_along_axis(scores[rows], order, axis=1)
        kept = max(top_scores, MOST_DECIDED)
        labels, scores = labels[:, :kept], scores[:, :kept]
    if exclusive:
        scores /= np.maximum(total, TINY)
    return Ranking(labels, scores, np.broadcast_to(np.arange(labels.shape[1]) == 0, labels.shape))


def above(ranking: Ranking, threshold: float) -> Ranking:
    """Return the ranking with the labels that reach the threshold decided too."""
    more = (ranking.scores >= threshold) & (np.arange(ranking.scores.shape[1]) < MOST_DECIDED)
    return ranking._replace(decided=ranking.decided | more)


def tuned_threshold(ranking: Ranking, truth: csr_array, previous: float | None = None) -> float:
    """Return a threshold within `TOLERANCE` of the best micro-F1: `previous`, if that is one."""
    right = _right(ranking, truth)[:, :MOST_DECIDED]
    bins = (ranking.scores[:, :MOST_DECIDED] * BINS).astype(int).clip(0, BINS) + 1
    bins[:, 0] = BINS + 1  # the best label is decided whatever the threshold
    negatives, positives = (np.bincount(bins[side], minlength=BINS + 2) for side in (~right, right))
    positives[0] = truth.nnz - right.sum()  # and those beyond the ranking never are
    # f1[k] is for the threshold k / BINS: no threshold reaches down to the first bin.
    f1 = np.asarray(_f_scores(negatives, positives, "positive"))[1:]
    plateau = (np.flatnonzero(f1 >= f1.max() - TOLERANCE) / BINS).tolist()
    return float(previous if previous is not None and previous in plateau else median_low(plateau))


def micro_f1(ranking: Ranking, truth: csr_array) -> float:
    return float(fscore.precision_recall_f1(tally(ranking, truth).sum(axis=0))[2])


def tally(ranking: Ranking, truth: csr_array) -> Int[np.ndarray, "labels 3"]:
    """Count, for each label, the users who rightly got it, all who got it and all who hold it."""
    hits = _right(ranking, truth) & ranking.decided
    found = ranking.labels[hits], ranking.labels[ranking.decided], truth.indices
    return np.column_stack([np.bincount(labels, minlength=truth.shape[1]) for labels in found])


def _right(ranking: Ranking, truth: csr_array) -> Bool[np.ndarray, "users best"]:
    return truth[np.arange(truth.shape[0])[:, None], ranking.labels].toarray() > 0
