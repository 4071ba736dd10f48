"""Who was forgotten, and when, without keeping who they were."""

import copy
import hashlib
import math
import secrets
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.engine.events import FORGET, Events
from trustream_core.graph.ids import Ids

SCHEMA = pl.Schema(
    {"digest": pl.Binary(), "ts": pl.Float64(), "forgets": pl.Int64(), "tag": pl.UInt32()}
)
TAG_BITS = 24
FEW = 32
"""Up to this many events, it is quicker to digest their ids than to tag them first."""


class Erasure(NamedTuple):
    ts: float = -math.inf  # the last date that is barred
    forgets: int = 0
    tag: int | None = None


NEVER = Erasure()


class Erasures:
    """Keeps a late event from bringing a user back. An id is held only as two keyed hashes.

    The digest tells users apart. The tag is short, and is made for a whole batch at once, so that
    a backlog of events older than some forget costs no digest for each.
    """

    def __init__(
        self, facts: dict[str, Any] | None = None, stored: pl.DataFrame | None = None
    ) -> None:
        """Restore what `export` gave, or begin empty."""
        self._key: str = facts["key"] if facts else secrets.token_hex(16)
        stored = SCHEMA.to_frame() if stored is None else stored
        erasures = map(Erasure._make, stored.select(Erasure._fields).iter_rows())
        self._by_digest: dict[bytes, Erasure] = dict(zip(stored["digest"], erasures, strict=True))
        self._latest = max(stored["ts"], default=NEVER.ts)
        self._latest_untagged = max(stored["ts"].filter(stored["tag"].is_null()), default=NEVER.ts)
        self._multiplier = np.uint64(int.from_bytes(self._digest("")[:8]) | 1)
        # Copies share it: a mark too many costs a digest, and changes no result.
        self._is_marked = np.zeros(1 << TAG_BITS, bool)
        self._is_marked[stored["tag"].drop_nulls().to_numpy()] = True

    def bar(self, events: Events, dates: NDArray[np.float64]) -> list[int]:
        """Record the forgets, and return the events dated no later than a forget of their users."""
        kinds, ids, _ = events
        forgets, tags = (kinds == FORGET).nonzero()[0], {}
        latest: Any = self._latest
        if len(forgets):
            self._is_marked[new_tags := self._tags(ids, forgets)] = True
            tags = dict(zip(forgets.tolist(), new_tags.tolist(), strict=True))
            latest = np.maximum.accumulate(np.where(kinds == FORGET, dates, latest).clip(latest))
            self._latest = float(latest[-1])
        # In a stream that is in time order these are the forgets alone.
        suspects = (dates <= latest).nonzero()[0]
        if not len(suspects):
            return []
        if len(suspects) > FEW:
            may_match = dates[suspects] <= self._latest_untagged
            for places in suspects, suspects + len(kinds):
                may_match |= self._is_marked[self._tags(ids, places)]
            suspects = suspects[may_match]
        named, barred = (ids.at(suspects), ids.at(suspects + len(kinds))), []
        for at, user, other, date in zip(
            suspects.tolist(), *named, dates[suspects].tolist(), strict=True
        ):
            if at in tags:
                last, count, _ = self._of(user)
                self._by_digest[self._digest(user)] = Erasure(max(date, last), count + 1, tags[at])
            elif date <= max(self._of(user).ts, self._of(other).ts):
                barred.append(at)
        return barred

    def forgets(self, user: str) -> int:
        return self._of(user).forgets

    def export(self) -> tuple[dict[str, Any], pl.DataFrame]:
        rows = [(digest, *erasure) for digest, erasure in self._by_digest.items()]
        return {"key": self._key}, pl.DataFrame(rows, SCHEMA, orient="row")

    def copy(self) -> Self:
        other = copy.copy(self)
        other._by_digest = self._by_digest.copy()
        return other

    def _of(self, user: str) -> Erasure:
        return self._by_digest.get(self._digest(user), NEVER) if self._by_digest else NEVER

    def _digest(self, user: str) -> bytes:
        return hashlib.blake2s(user.encode(), key=self._key.encode(), digest_size=16).digest()

    def _tags(self, ids: Ids, places: NDArray[np.intp]) -> NDArray[np.int64]:
        """Return a multiply-shift hash of these ids, eight bytes at a time. States store it."""
        words = np.ndarray(len(ids.text) + 1, "<u8", ids.text + bytes(8), strides=(1,))
        starts = ids.bounds[places]
        left = ids.bounds[places + 1] - starts
        hashes = left.astype(np.uint64)
        unfinished: Any = slice(None)
        while len(starts):
            bits_past_end = (8 * np.maximum(8 - left, 0)).view(np.uint64)
            mixed = (hashes[unfinished] ^ (words[starts] << bits_past_end)) * self._multiplier
            hashes[unfinished] = mixed ^ (mixed >> 32)
            longer = (left > 8).nonzero()[0]
            unfinished = longer if isinstance(unfinished, slice) else unfinished[longer]
            starts, left = starts[longer] + 8, left[longer] - 8
        return ((hashes * self._multiplier) >> (64 - TAG_BITS)).view(np.int64)
