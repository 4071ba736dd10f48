"""Tracking the quality of sign predictions: lately in a service, and overall in a replay."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from trustream.observe.drift import Drift
from trustream.observe.scores import BINS, Outcomes, RowIndex, ScoreCounts, auc, column, scored_rows

WINDOW = 10_000
"""A link's weight in the window scores falls by a factor e over this many later links."""
BUFFER_ROWS = 4096
MOST_STRETCHES = 128
EVIDENCE_LEVELS = (0, 1, 3, 10, 30, 100)
"""The fewest links that were learned of a user at each level."""
EVIDENCE_BINS = 512

_LEVEL = np.digitize(range(EVIDENCE_LEVELS[-1] + 1), EVIDENCE_LEVELS[1:]).astype(np.int32)


class QualityMonitor(ABC):
    """Tracks the threshold and drift. Queries and repeats of a standing sign do not count."""

    def __init__(self) -> None:
        self.drift = Drift()
        self.threshold: float | None = None

    def update(self, predictions: pl.DataFrame) -> None:
        if predictions.is_empty():
            return
        self.threshold = predictions["threshold"][-1]
        rows = scored_rows(predictions)
        outcomes = Outcomes.of(predictions, rows)
        self._count(outcomes, predictions, rows)
        self.drift.update(outcomes.errors, column(predictions, "seq")[rows])

    @abstractmethod
    def _count(self, outcomes: Outcomes, predictions: pl.DataFrame, rows: RowIndex) -> None:
        """Count the `outcomes`, which are those of these `rows` of the predictions."""


class WindowQuality(QualityMonitor):
    """Scores of the recent links, in an exponential window."""

    def __init__(self) -> None:
        super().__init__()
        self._window = ScoreCounts.none()

    def _count(self, outcomes: Outcomes, predictions: pl.DataFrame, rows: RowIndex) -> None:
        for start in range(0, outcomes.links, WINDOW):
            part = outcomes.part(start, start + WINDOW)
            self._window = self._window.plus(ScoreCounts.over(part), math.exp(-part.links / WINDOW))

    @property
    def window_auc(self) -> float | None:
        return auc(self._window.ranks)

    @property
    def window_macro_f1(self) -> float | None:
        return self._window.macro_f1()

    @property
    def drifts(self) -> int:
        return len(self.drift.marks)


class BufferedQuality:
    """A `WindowQuality` that scores small batches together, because each call has a fixed cost."""

    def __init__(self) -> None:
        self._quality = WindowQuality()
        self._buffer: list[pl.DataFrame] = []
        self._rows = 0

    def update(self, predictions: pl.DataFrame) -> None:
        self._buffer.append(predictions)
        self._rows += len(predictions)
        if self._rows >= BUFFER_ROWS:
            self.flush()

    def flush(self) -> WindowQuality:
        """Score what is buffered, and return the quality."""
        if self._rows:
            self._quality.update(pl.concat(self._buffer, rechunk=True))
        self._buffer, self._rows = [], 0
        return self._quality


class Stretch(NamedTuple):
    """Consecutive scored links, with the `seq`, time and threshold of the first."""

    counts: ScoreCounts
    seq: int
    ts: float | None
    threshold: float


def total(stretches: Sequence[Stretch]) -> ScoreCounts:
    return reduce(ScoreCounts.plus, (stretch.counts for stretch in stretches), ScoreCounts.none())


class RunQuality(QualityMonitor):
    """Counts over a whole run, in bounded memory. The cut into batches changes none of them."""

    def __init__(self) -> None:
        super().__init__()
        self.stretches: list[Stretch] = []
        self.width = 25
        """The links in each stretch but the last. It doubles when there would be too many."""
        self.by_evidence = np.zeros((len(EVIDENCE_LEVELS),) * 2 + (2, EVIDENCE_BINS), np.int64)
        """Links by the level of the source, that of the target, the actual sign and the logit."""
        self._links = 0

    def _count(self, outcomes: Outcomes, predictions: pl.DataFrame, rows: RowIndex) -> None:
        self._count_by_stretch(outcomes, predictions, rows)
        self._count_by_evidence(outcomes, predictions, rows)

    @property
    def overall(self) -> ScoreCounts:
        return total(self.stretches)

    def _count_by_stretch(
        self, outcomes: Outcomes, predictions: pl.DataFrame, rows: RowIndex
    ) -> None:
        while self._links + outcomes.links > MOST_STRETCHES * self.width:
            pairs = (self.stretches[at : at + 2] for at in range(0, len(self.stretches), 2))
            self.stretches = [pair[0]._replace(counts=total(pair)) for pair in pairs]
            self.width *= 2
        unfilled = -self._links % self.width
        if unfilled:
            last = self.stretches[-1]
            counts = last.counts.plus(ScoreCounts.over(outcomes.part(0, unfilled)))
            self.stretches[-1] = last._replace(counts=counts)
        for start in range(unfilled, outcomes.links, self.width):
            first = predictions.row(start if isinstance(rows, slice) else rows[start], named=True)
            counts = ScoreCounts.over(outcomes.part(start, start + self.width))
            self.stretches.append(Stretch(counts, first["seq"], first["ts"], first["threshold"]))
        self._links += outcomes.links

    def _count_by_evidence(
        self, outcomes: Outcomes, predictions: pl.DataFrame, rows: RowIndex
    ) -> None:
        src, dst = (
            _LEVEL.take(np.minimum(column(predictions, seen), len(_LEVEL) - 1)[rows])
            for seen in ("src_seen", "dst_seen")
        )
        cell = ((src * len(EVIDENCE_LEVELS) + dst) * 2 + outcomes.trusted) * EVIDENCE_BINS
        cell += outcomes.rank // (BINS // EVIDENCE_BINS)
        np.add.at(self.by_evidence.reshape(-1), cell, 1)
