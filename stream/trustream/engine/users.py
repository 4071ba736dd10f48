"""What the compiled tables do not hold of each row: the user's id, and their attributes."""

import copy
from collections import Counter
from collections.abc import Iterable
from sys import intern
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.engine.events import IS_ABOUT_A_USER
from trustream.ingest.batch import ATTRIBUTES
from trustream_core.graph.directory import NOBODY
from trustream_core.graph.kinds import Kind

CHUNK = 1 << 16
MAX_PIECES = 256
MIN_UPDATES = 1 << 16


class Names:
    """The id in each row. The first `ids` have the rows from 1 upwards."""

    def __init__(self, ids: pl.Series) -> None:
        self._chunks = [pl.Series([None], dtype=pl.String), ids]
        self._newest: list[str] = []
        self.retired: list[int] = []
        """The rows of forgotten users."""

    def add(self, ids: list[str]) -> None:
        self._newest += ids
        if len(self._newest) >= CHUNK:
            self._chunks.append(pl.Series(self._newest))
            self._newest = []

    def column(self) -> pl.Series:
        """Return the ids by row, with null for row 0 and for forgotten users."""
        ids = pl.concat([*self._chunks, pl.Series(self._newest, dtype=pl.String)], rechunk=True)
        return ids.scatter(self.retired, None).alias("user")

    def copy(self) -> Self:
        other = copy.copy(self)
        other._chunks, other._newest = self._chunks.copy(), self._newest.copy()
        other.retired = self.retired.copy()
        return other


class Attributes:
    """Names, labels, texts and vectors. Updates are merged once they outnumber the users."""

    def __init__(self, stored: pl.DataFrame) -> None:
        """`stored` has the column `row` and the attributes, with each row once."""
        self._merged = stored
        self._updates: list[pl.DataFrame] = []
        self._pending = 0
        self._labels: dict[int, tuple[str, ...]] = {}
        self._holders: Counter[str] = Counter()
        for row, labels in stored.select("row", "labels").drop_nulls().iter_rows():
            self._relabel(row, labels)

    def apply(self, resolved: NDArray[np.void], batch: pl.DataFrame, cap: int) -> NDArray[np.bool_]:
        """Apply the events about one user, and mark those that bring too many labels."""
        kinds, rows, refused = resolved["kind"], resolved["src"], np.zeros(len(resolved), bool)
        mine = np.flatnonzero(IS_ABOUT_A_USER.take(kinds) & (rows != NOBODY))
        if not len(mine):
            return refused
        given = batch["labels"].gather(mine).to_list()
        for at, row, labels in zip(mine.tolist(), rows[mine].tolist(), given, strict=True):
            if kinds[at] == Kind.FORGET:
                self._relabel(row, ())
            elif labels is not None:
                before, known = self._labels.get(row, ()), len(self._holders)
                self._relabel(row, labels)
                if len(self._holders) > max(cap, known):
                    self._relabel(row, before)
                    refused[at] = True
        kept = mine[(kinds[mine] != Kind.FORGET) & ~refused[mine]]
        self._add(batch[kept].select(pl.Series("row", rows[kept]), *ATTRIBUTES))
        return refused

    def latest(self) -> pl.DataFrame:
        """Return the last value given for each attribute of each row, forgotten rows included."""
        everything = pl.concat([self._merged, *self._updates])
        return everything.group_by("row").agg(pl.all().last(ignore_nulls=True))

    def copy(self) -> Self:
        other = copy.copy(self)
        other._updates = self._updates.copy()
        other._labels, other._holders = self._labels.copy(), self._holders.copy()
        return other

    def _add(self, update: pl.DataFrame) -> None:
        self._updates.append(update)
        self._pending += len(update)
        if self._pending > max(len(self._merged), MIN_UPDATES):
            self._merged, self._updates, self._pending = self.latest(), [], 0
        elif len(self._updates) > MAX_PIECES:
            self._updates = [pl.concat(self._updates, rechunk=True)]

    def _relabel(self, row: int, labels: Iterable[str]) -> None:
        for label in self._labels.pop(row, ()):
            self._holders[label] -= 1
            if not self._holders[label]:
                del self._holders[label]
        if held := tuple(map(intern, labels)):
            self._labels[row] = held
            self._holders.update(held)
