"""The id of the user in each row of the compiled tables."""

import copy
from typing import Self

import polars as pl

CHUNK = 1 << 16


class Names:
    def __init__(self, ids: pl.Series) -> None:
        """`ids` have the rows from 1 upwards."""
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
        """Null for row 0 and for forgotten users."""
        ids = pl.concat([*self._chunks, pl.Series(self._newest, dtype=pl.String)], rechunk=True)
        return ids.scatter(self.retired, None).alias("user")

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._chunks, twin._newest = self._chunks.copy(), self._newest.copy()
        twin.retired = self.retired.copy()
        return twin
