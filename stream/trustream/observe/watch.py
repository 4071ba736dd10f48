"""What every judge of the predictions does with a batch of them."""

from abc import ABC, abstractmethod

import polars as pl

from trustream.observe.drift import Drift
from trustream.observe.scores import Outcomes, Rows, column, scored_rows


class Watch(ABC):
    """Follows the threshold and the drift. Queries and repeats of a standing sign do not count."""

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
    def _count(self, outcomes: Outcomes, predictions: pl.DataFrame, rows: Rows) -> None:
        """`outcomes` are those of these `rows` of the predictions."""
