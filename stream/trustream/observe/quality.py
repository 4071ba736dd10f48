"""How good the sign predictions are: in all, and lately."""

import math

import polars as pl

from trustream.observe.drift import Drift
from trustream.observe.scores import NO_COUNTS, Counts, Scores

WINDOW = 10_000
"""A link's weight in the window scores falls by a factor e over this many later links."""


class Quality:
    """Queries, and repeats of a pair's standing sign, are not counted."""

    def __init__(self) -> None:
        self._all = self._window = NO_COUNTS
        self.drift = Drift()
        self.threshold: float | None = None

    def update(self, predictions: pl.DataFrame) -> None:
        if predictions.is_empty():
            return
        self.threshold = predictions["threshold"][-1]
        actual = predictions["actual"]
        news = predictions.select("actual", "predicted", "p_trust", "seq").filter(
            actual.is_not_null() & actual.ne_missing(predictions["standing"])
        )
        trusted, p_trust = (news["actual"] == "trust").to_numpy(), news["p_trust"].to_numpy()
        predicted = (news["predicted"] == "trust").to_numpy()
        for start in range(0, len(news), WINDOW):
            part = slice(start, start + WINDOW)
            counts = Counts.of(trusted[part], p_trust[part], predicted[part])
            self._all = self._all.plus(counts)
            self._window = self._window.plus(counts, math.exp(-len(trusted[part]) / WINDOW))
        self.drift.update(abs(p_trust - trusted), news["seq"].to_numpy())

    @property
    def overall(self) -> Scores:
        return self._all.scores()

    @property
    def window_auc(self) -> float | None:
        return self._window.scores().auc

    @property
    def window_macro_f1(self) -> float | None:
        return self._window.scores().macro_f1

    @property
    def drifts(self) -> int:
        return len(self.drift.marks)
