"""How good the sign predictions have been lately."""

import math

import polars as pl

from trustream.observe.drift import Drift
from trustream.observe.scores import Counts, Outcomes, auc, column, scored_rows

WINDOW = 10_000
"""A link's weight in the window scores falls by a factor e over this many later links."""


class Quality:
    """Queries, and repeats of a pair's standing sign, are not counted."""

    def __init__(self) -> None:
        self._window = Counts.none()
        self.drift = Drift()
        self.threshold: float | None = None

    def update(self, predictions: pl.DataFrame) -> None:
        if predictions.is_empty():
            return
        self.threshold = predictions["threshold"][-1]
        rows = scored_rows(predictions)
        outcomes = Outcomes.of(predictions, rows)
        for start in range(0, outcomes.links, WINDOW):
            part = outcomes.part(start, start + WINDOW)
            self._window = self._window.plus(Counts.over(part), math.exp(-part.links / WINDOW))
        self.drift.update(outcomes.errors, column(predictions, "seq")[rows])

    @property
    def window_auc(self) -> float | None:
        return auc(self._window.ranks)

    @property
    def window_macro_f1(self) -> float | None:
        return self._window.macro_f1()

    @property
    def drifts(self) -> int:
        return len(self.drift.marks)
