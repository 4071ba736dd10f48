"""How good the sign predictions have been lately."""

import math

import polars as pl

from trustream.observe.scores import Counts, Outcomes, Rows, auc
from trustream.observe.watch import Watch

WINDOW = 10_000
"""A link's weight in the window scores falls by a factor e over this many later links."""
PILE_ROWS = 4096


class Quality(Watch):
    def __init__(self) -> None:
        super().__init__()
        self._window = Counts.none()

    def _count(self, outcomes: Outcomes, predictions: pl.DataFrame, rows: Rows) -> None:
        for start in range(0, outcomes.links, WINDOW):
            part = outcomes.part(start, start + WINDOW)
            self._window = self._window.plus(Counts.over(part), math.exp(-part.links / WINDOW))

    @property
    def window_auc(self) -> float | None:
        return auc(self._window.ranks)

    @property
    def window_macro_f1(self) -> float | None:
        return self._window.macro_f1()

    @property
    def drifts(self) -> int:
        return len(self.drift.marks)


class PiledQuality:
    """Scoring has a fixed cost that would dwarf a small batch, so those are scored together."""

    def __init__(self) -> None:
        self._quality = Quality()
        self._pile: list[pl.DataFrame] = []
        self._rows = 0

    def update(self, predictions: pl.DataFrame) -> None:
        self._pile.append(predictions)
        self._rows += len(predictions)
        if self._rows >= PILE_ROWS:
            self.settled()

    def settled(self) -> Quality:
        if self._rows:
            self._quality.update(pl.concat(self._pile, rechunk=True))
        self._pile, self._rows = [], 0
        return self._quality
