"""How good the sign predictions are: in all, and lately."""

import math

import polars as pl

from trustream.observe.drift import Drift
from trustream.observe.scores import Counts, Scores, counted

WINDOW = 10_000
"""A link's weight in the window scores falls by a factor e over this many later links."""


class Quality:
    """Queries, and repeats of a pair's standing sign, are not counted."""

    def __init__(self) -> None:
        self._all = self._window = Counts.none()
        self.drift = Drift()
        self.threshold: float | None = None

    def update(self, predictions: pl.DataFrame) -> None:
        if predictions.is_empty():
            return
        self.threshold = predictions["threshold"][-1]
        news = counted(predictions)
        for part in news.iter_slices(WINDOW):
            counts = Counts.of(part)
            self._all = self._all.plus(counts)
            self._window = self._window.plus(counts, math.exp(-len(part) / WINDOW))
        errors = news["p_trust"].to_numpy() - (news["actual"] == "trust").to_numpy()
        self.drift.update(abs(errors), news["seq"].to_numpy())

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
