"""Who was forgotten, and when, without keeping who they were."""

import copy
import hashlib
import math
import secrets
from typing import Any, Self

import numpy as np
import polars as pl

from trustream.engine.events import FORGET, QUERY, Events

SCHEMA = pl.Schema({"digest": pl.Binary(), "ts": pl.Float64()})
ABSURD = 4_102_444_800
"""The year 2100. A forget dated later would bar its user for ever."""


class Erasures:
    """Keeps a late event from bringing a user back. An id is held only as a keyed hash."""

    def __init__(
        self, facts: dict[str, Any] | None = None, stored: pl.DataFrame | None = None
    ) -> None:
        """From what `export` gave, or empty."""
        self._key: str = facts["key"] if facts else secrets.token_hex(16)
        self._clock: float = facts["clock"] if facts else 0.0
        self._times: dict[bytes, float] = {} if stored is None else dict(stored.iter_rows())
        self._latest = max(self._times.values(), default=-math.inf)

    def bar(self, events: Events) -> list[int]:
        """Note the forgets, and find the events dated no later than a forget of their users."""
        kinds, ids, times = events
        dated = ((times > 0) & (times < ABSURD) & (kinds != QUERY)).nonzero()[0]
        forgets = (kinds == FORGET).nonzero()[0]
        latest: Any = self._latest
        if len(forgets):
            # A forget without a credible time takes place just after the last event that had one.
            clock, times = np.append(self._clock, times[dated]), times.copy()
            times[forgets] = clock[dated.searchsorted(forgets, "right")]
            latest = np.maximum.accumulate(np.where(kinds == FORGET, times, latest).clip(latest))
            self._latest = float(latest[-1])
        if len(dated):
            self._clock = float(times[dated[-1]])
        # In a stream that is in time order these are the forgets alone, so little is hashed.
        suspects, barred = (times <= latest).nonzero()[0], []
        if len(suspects):
            named = ids.at(suspects), ids.at(suspects + len(kinds)), times[suspects].tolist()
            for at, user, other, time in zip(suspects.tolist(), *named, strict=True):
                if kinds[at] == FORGET:
                    self._times[self._digest(user)] = max(time, self.forgotten_at(user))
                elif time <= max(self.forgotten_at(user), self.forgotten_at(other)):
                    barred.append(at)
        return barred

    def forgotten_at(self, user: str) -> float:
        return self._times.get(self._digest(user), -math.inf) if user else -math.inf

    def export(self) -> tuple[dict[str, Any], pl.DataFrame]:
        times = pl.DataFrame([list(self._times), list(self._times.values())], SCHEMA, orient="col")
        return {"key": self._key, "clock": self._clock}, times

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._times = self._times.copy()
        return twin

    def _digest(self, user: str) -> bytes:
        return hashlib.blake2s(user.encode(), key=self._key.encode(), digest_size=16).digest()
