"""Quality scores of sign predictions, from counts that take constant memory."""

from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.codec.batch import PREDICTIONS

BINS = 4096
LOGIT_RANGE = 16.0
CALIBRATION_BINS = 15


class Scores(NamedTuple):
    """None where the links so far do not define a score."""

    scored: int
    auc: float | None
    macro_f1: float | None
    log_loss: float | None
    calibration_error: float | None


class Counts(NamedTuple):
    """Sums over links, so the counts of two stretches add up. The first axis is the actual sign."""

    ranks: NDArray[Any]  # links by their logit
    decisions: NDArray[Any]  # links by the predicted sign
    surplus: NDArray[Any]  # p_trust less the outcome, by p_trust
    loss: float

    @classmethod
    def none(cls) -> Self:
        return cls.of(PREDICTIONS.to_frame())

    @classmethod
    def of(cls, predictions: pl.DataFrame) -> Self:
        trusted, p_trust = (
            (predictions["actual"] == "trust").to_numpy(),
            predictions["p_trust"].to_numpy(),
        )
        predicted = (predictions["predicted"] == "trust").to_numpy()
        p = p_trust.clip(1e-7, 1 - 1e-7)
        log_trust, log_distrust = np.log(p), np.log1p(-p)
        rank = (((log_trust - log_distrust) / LOGIT_RANGE + 1) * (BINS / 2)).astype(int)
        return cls(
            np.bincount(BINS * trusted + rank.clip(0, BINS - 1), minlength=2 * BINS).reshape(2, -1),
            np.bincount(2 * trusted + predicted, minlength=4).reshape(2, 2),
            np.bincount((p * CALIBRATION_BINS).astype(int), p - trusted, CALIBRATION_BINS + 1),
            -float(np.where(trusted, log_trust, log_distrust).sum(dtype=np.float64)),
        )

    def plus(self, later: Self, decay: float = 1.0) -> Self:
        sums: Any = zip(self, later, strict=True)
        return type(self)(*(decay * old + new for old, new in sums))

    def scores(self) -> Scores:
        links = float(self.decisions.sum())
        if not links:
            return Scores(0, None, None, None, None)
        distrust, trust = self.ranks
        pairs = distrust.sum() * trust.sum()
        auc = float(trust @ (np.cumsum(distrust) - distrust / 2) / pairs) if pairs else None
        claims = self.decisions.sum(axis=0) + self.decisions.sum(axis=1)
        f1 = float(np.mean(2 * self.decisions.diagonal()[claims > 0] / claims[claims > 0]))
        calibration = float(np.abs(self.surplus).sum() / links)
        return Scores(round(links), auc, f1, self.loss / links, calibration)


def counted(predictions: pl.DataFrame) -> pl.DataFrame:
    """The predictions that are scored: neither queries nor repeats of a pair's standing sign."""
    actual = predictions["actual"]
    is_news = actual.is_not_null() & actual.ne_missing(predictions["standing"])
    return predictions["actual", "predicted", "p_trust", "seq"].filter(is_news)
