"""How good the sign predictions were over a whole run, in memory that does not grow with it."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from trustream.observe.scores import BINS, Counts, Outcomes, Rows, column
from trustream.observe.watch import Watch

MOST_STRETCHES = 128
EVIDENCE_LEVELS = (0, 1, 3, 10, 30, 100)
"""The fewest links that were learned of a user at each level."""
EVIDENCE_BINS = 512

_LEVEL = np.digitize(range(EVIDENCE_LEVELS[-1] + 1), EVIDENCE_LEVELS[1:]).astype(np.int32)


class Stretch(NamedTuple):
    """Consecutive scored links, with the `seq`, time and threshold of the first."""

    counts: Counts
    seq: int
    ts: float | None
    threshold: float


def total(stretches: Sequence[Stretch]) -> Counts:
    return reduce(Counts.plus, (stretch.counts for stretch in stretches), Counts.none())


class Review(Watch):
    """How the stream is cut into batches changes no count."""

    def __init__(self) -> None:
        super().__init__()
        self.stretches: list[Stretch] = []
        self.width = 25
        """The links in each stretch but the last. It doubles when there would be too many."""
        self.by_evidence = np.zeros((len(EVIDENCE_LEVELS),) * 2 + (2, EVIDENCE_BINS), np.int64)
        """Links by the level of the source, that of the target, the actual sign and the logit."""
        self._links = 0

    def _count(self, outcomes: Outcomes, predictions: pl.DataFrame, rows: Rows) -> None:
        self._count_by_stretch(outcomes, predictions, rows)
        self._count_by_evidence(outcomes, predictions, rows)

    @property
    def overall(self) -> Counts:
        return total(self.stretches)

    def _count_by_stretch(self, outcomes: Outcomes, predictions: pl.DataFrame, rows: Rows) -> None:
        while self._links + outcomes.links > MOST_STRETCHES * self.width:
            pairs = (self.stretches[at : at + 2] for at in range(0, len(self.stretches), 2))
            self.stretches = [pair[0]._replace(counts=total(pair)) for pair in pairs]
            self.width *= 2
        room = -self._links % self.width
        if room:
            last = self.stretches[-1]
            counts = last.counts.plus(Counts.over(outcomes.part(0, room)))
            self.stretches[-1] = last._replace(counts=counts)
        for start in range(room, outcomes.links, self.width):
            first = predictions.row(start if isinstance(rows, slice) else rows[start], named=True)
            counts = Counts.over(outcomes.part(start, start + self.width))
            self.stretches.append(Stretch(counts, first["seq"], first["ts"], first["threshold"]))
        self._links += outcomes.links

    def _count_by_evidence(self, outcomes: Outcomes, predictions: pl.DataFrame, rows: Rows) -> None:
        src, dst = (
            _LEVEL.take(np.minimum(column(predictions, seen), len(_LEVEL) - 1)[rows])
            for seen in ("src_seen", "dst_seen")
        )
        cell = ((src * len(EVIDENCE_LEVELS) + dst) * 2 + outcomes.trusted) * EVIDENCE_BINS
        cell += outcomes.rank // (BINS // EVIDENCE_BINS)
        np.add.at(self.by_evidence.reshape(-1), cell, 1)
