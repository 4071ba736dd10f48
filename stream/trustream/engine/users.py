"""User ids, and the row that each one has in the compiled tables."""

import copy
import secrets
import zlib
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.engine.events import FORGET
from trustream_core import directory

# Polars' hashes change between versions, so the directory is never stored. Secret seeds keep
# anyone from choosing ids whose 95-bit keys collide.
HASHES = [pl.first().hash(secrets.randbits(64)).alias(half) for half in ("low", "high")]
UNPLANNED = pl.QueryOptFlags.none()
CHUNK = 1 << 16


class Users:
    def __init__(self, ids: pl.Series) -> None:
        """`ids` get the rows from 1 upwards."""
        self._directory = directory.build(_keys(ids))
        self._chunks = [pl.Series([None], dtype=pl.String), ids]
        self._newest: list[str] = []
        self._retired: list[int] = []

    def __len__(self) -> int:
        return self._directory.live

    @property
    def rows(self) -> int:
        """How many rows are handed out, with row 0 and those of forgotten users."""
        return self._directory.used

    def resolve(
        self, kinds: NDArray[np.uint8], src: pl.Series, dst: pl.Series, cap: int
    ) -> tuple[directory.Found, NDArray[np.uint32]]:
        """Each event's rows, and a stable seed for each user that the events created."""
        first, users, named = self.rows, len(self), src.clone().append(dst)
        keys = _keys(named)
        self._directory, found = directory.resolve(
            self._directory, kinds, keys[: len(kinds)], keys[len(kinds) :], cap
        )
        if len(self) < users + self.rows - first:
            forgotten = found.src[kinds == FORGET]
            self._retired += forgotten[forgotten != directory.NOBODY].tolist()
        created = self._name_rows(first, found, named) if self.rows > first else []
        return found, np.fromiter(map(zlib.crc32, map(str.encode, created)), np.uint32)

    def ids(self) -> pl.Series:
        """The id of each row: null for row 0 and for forgotten users."""
        ids = pl.concat([*self._chunks, pl.Series(self._newest, dtype=pl.String)], rechunk=True)
        return ids.scatter(self._retired, None).alias("user")

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._directory = self._directory.copy()
        twin._chunks, twin._newest = self._chunks.copy(), self._newest.copy()
        twin._retired = self._retired.copy()
        return twin

    def _name_rows(self, first: int, found: directory.Found, named: pl.Series) -> list[str]:
        """Keep the ids of the rows from `first` on, and return them."""
        rows = np.concatenate([found.src, found.dst])
        mentions = (rows >= first).nonzero()[0]
        mention = np.empty(self.rows - first, np.uint32)
        mention[rows[mentions] - first] = mentions
        # By way of Python strings, because a gathered column keeps its whole batch in memory.
        created: list[str] = named[mention].to_list()
        self._newest += created
        if len(self._newest) >= CHUNK:
            self._chunks.append(pl.Series(self._newest))
            self._newest = []
        return created


def _keys(ids: pl.Series) -> NDArray[np.uint32]:
    query = ids.to_frame().lazy().select_seq(HASHES)
    low, high = query.collect(optimizations=UNPLANNED, engine="in-memory").get_columns()
    hashes = np.empty((len(ids), 2), np.uint64)
    hashes[:, 0], hashes[:, 1] = low.to_numpy(), high.to_numpy()
    return hashes.view(np.uint32)[:, : directory.KEY_WORDS]
