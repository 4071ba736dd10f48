"""User ids, and the row that each one has in the compiled tables."""

import copy
import secrets
import zlib
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream_core import directory
from trustream_core.compiled import on_cpu
from trustream_core.kinds import Kind

# Polars' hashes change between versions, so the directory is never stored. Secret seeds keep
# anyone from choosing ids whose 95-bit keys collide.
HASH_SEEDS = secrets.randbits(64), secrets.randbits(64)
CHUNK = 1 << 16


class Users:
    def __init__(self, ids: pl.Series) -> None:
        """`ids` get the rows from 1 upwards."""
        self._directory = directory.build(_keys(ids))
        self._chunks = [pl.Series([None], dtype=pl.String), ids]
        self._newest: list[str] = []
        self._retired: list[int] = []

    def __len__(self) -> int:
        return int(self._directory.users)

    @property
    def rows(self) -> int:
        """How many rows are handed out, with row 0 and those of forgotten users."""
        return int(self._directory.rows)

    def resolve(
        self, kinds: NDArray[np.uint8], src: pl.Series, dst: pl.Series, cap: int
    ) -> tuple[directory.Found, NDArray[np.uint32]]:
        """Each event's rows, and a stable seed for each user that the events created."""
        first, named = self.rows, src.clone().append(dst)
        src_keys, dst_keys = np.split(_keys(named), 2)
        self._directory, found = directory.resolve(self._directory, kinds, src_keys, dst_keys, cap)
        forgotten = found.src[kinds == Kind.FORGET]
        self._retired += forgotten[forgotten != directory.NOBODY].tolist()

        rows = np.concatenate([found.src, found.dst])
        mentions = np.flatnonzero(rows >= first)
        mention = np.empty(self.rows - first, np.uint32)
        mention[rows[mentions] - first] = mentions
        # By way of Python strings, because a gathered column keeps its whole batch in memory.
        created: list[str] = named.gather(mention).to_list() if len(mention) else []
        self._newest += created
        if len(self._newest) >= CHUNK:
            self._chunks.append(pl.Series(self._newest))
            self._newest = []
        return found, np.fromiter(map(zlib.crc32, map(str.encode, created)), np.uint32)

    def ids(self) -> pl.Series:
        """The id of each row: null for row 0 and for forgotten users."""
        ids = pl.concat([*self._chunks, pl.Series(self._newest, dtype=pl.String)], rechunk=True)
        return ids.scatter(self._retired, None).alias("user")

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._directory = on_cpu(self._directory)
        twin._chunks, twin._newest = self._chunks.copy(), self._newest.copy()
        twin._retired = self._retired.copy()
        return twin


def _keys(ids: pl.Series) -> NDArray[np.uint32]:
    hashes = np.stack([ids.hash(seed).to_numpy() for seed in HASH_SEEDS], axis=1)
    return hashes.view(np.uint32)[:, : directory.KEY_WORDS]
