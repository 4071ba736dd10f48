"""Quality scores of sign predictions, from counts that take constant memory."""

from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream_core.fscore import f_score

BINS = 4096
LOGIT_RANGE = 16.0
CALIBRATION_BINS = 15
P_TRUST = 1 / (1 + np.exp(LOGIT_RANGE * (1 - (np.arange(BINS) + 0.5) / (BINS / 2))))
"""The probability in the middle of each bin."""

RowIndex = slice | NDArray[np.intp]


class SignScores(NamedTuple):
    """The scores of some links. One is None where those links do not define it."""

    scored: int
    auc: float | None
    macro_f1: float | None
    log_loss: float | None
    calibration_error: float | None


class Outcomes(NamedTuple):
    """Predictions beside their answers. On a small batch, NumPy costs far less than polars."""

    trusted: NDArray[np.bool_]
    predicted: NDArray[np.bool_]
    p_trust: NDArray[np.float32]
    rank: NDArray[np.int16]  # the bin of the logit

    @classmethod
    def of(cls, predictions: pl.DataFrame, rows: RowIndex = slice(None)) -> Self:
        trusted, predicted = (
            predictions.get_column(name).eq_missing("trust").to_numpy()[rows]
            for name in ("actual", "predicted")
        )
        p = column(predictions, "p_trust")[rows].clip(1e-7, 1 - 1e-7)
        rank = (np.log(p / (1 - p)) * (BINS / 2 / LOGIT_RANGE) + BINS / 2).clip(0, BINS - 1)
        return cls(trusted, predicted, p, rank.astype(np.int16))

    @property
    def links(self) -> int:
        return len(self.trusted)

    @property
    def errors(self) -> NDArray[np.float32]:
        return np.abs(self.p_trust - self.trusted)

    def part(self, start: int, stop: int) -> "Outcomes":
        return Outcomes._make(each[start:stop] for each in self)


class ScoreCounts(NamedTuple):
    """Sums over links, so the counts of two stretches add up. The first axis is the actual sign."""

    ranks: NDArray[Any]  # links by their logit
    decisions: NDArray[Any]  # links by the predicted sign
    loss: float

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros((2, BINS), int), np.zeros((2, 2), int), 0.0)

    @classmethod
    def of(cls, predictions: pl.DataFrame) -> Self:
        return cls.over(Outcomes.of(predictions))

    @classmethod
    def over(cls, outcomes: Outcomes) -> Self:
        trusted, predicted, p, rank = outcomes
        actual, claimed, hits = map(np.count_nonzero, (trusted, predicted, trusted & predicted))
        return cls(
            np.bincount(np.int16(BINS) * trusted + rank, minlength=2 * BINS).reshape(2, -1),
            np.array([[len(p) - actual - claimed + hits, claimed - hits], [actual - hits, hits]]),
            -float(np.log(np.abs(p - ~trusted)).sum(dtype=np.float64)),
        )

    def plus(self, later: Self, decay: float = 1.0) -> Self:
        """Return these counts times `decay`, plus the `later` ones."""
        sums: Any = zip(self, later, strict=True)
        return type(self)(*(decay * old + new for old, new in sums))

    def macro_f1(self) -> float | None:
        """Return the mean F1 of the signs that occurred or were predicted."""
        hits = self.decisions.diagonal()
        actual, predicted = self.decisions.sum(axis=1), self.decisions.sum(axis=0)
        f1 = f_score(hits, actual - hits, predicted - hits)[actual + predicted > 0]
        return float(f1.mean()) if len(f1) else None

    def by_p_trust(self, groups: int) -> NDArray[np.float64]:
        """Return the links, the trust and the expected trust in equal ranges of p_trust."""
        links, starts = self.ranks.sum(axis=0), P_TRUST.searchsorted(np.arange(groups) / groups)
        return np.add.reduceat([links, self.ranks[1], links * P_TRUST], starts, axis=1)

    def scores(self) -> SignScores:
        links = float(self.decisions.sum())
        if not links:
            return SignScores(0, None, None, None, None)
        _, trusted, expected = self.by_p_trust(CALIBRATION_BINS)
        gap = float(np.abs(expected - trusted).sum() / links)
        return SignScores(round(links), auc(self.ranks), self.macro_f1(), self.loss / links, gap)


def auc(ranks: NDArray[Any]) -> float | None:
    """Return the AUC of distrust and trust counts in bins of rising score. Ties count as half.

    >>> auc(np.array([[1, 1, 0], [0, 1, 1]]))
    0.875
    """
    distrust, trust = ranks
    pairs = float(distrust.sum()) * float(trust.sum())
    return float(trust @ (np.cumsum(distrust) - distrust / 2) / pairs) if pairs else None


def scored_rows(predictions: pl.DataFrame) -> RowIndex:
    """Return the rows that are scored: neither queries nor repeats of a pair's standing sign."""
    actual, standing = predictions.get_column("actual"), predictions.get_column("standing")
    if standing.null_count() == len(standing) and not actual.has_nulls():
        return slice(None)
    is_new = actual.ne_missing(standing)
    return np.flatnonzero(is_new & actual.is_not_null() if actual.has_nulls() else is_new)


def counted(predictions: pl.DataFrame) -> pl.DataFrame:
    """Return the predictions that are scored, with the columns that scoring needs."""
    return predictions["actual", "predicted", "p_trust", "seq"][scored_rows(predictions)]


def column(predictions: pl.DataFrame, name: str) -> NDArray[Any]:
    return predictions.get_column(name).to_numpy()
