"""Who was forgotten, and when, without keeping who they were."""

import copy
import hashlib
import math
import secrets
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream_core.kinds import Kind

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

    def bar(self, kinds: NDArray[np.uint8], batch: pl.DataFrame) -> NDArray[np.bool_]:
        """Note the forgets, and mark the events dated no later than a forget of their users."""
        barred = np.zeros(len(kinds), bool)
        forgets, times = kinds == Kind.FORGET, batch["ts"].to_numpy()
        # A forget without a credible time takes place just after the last event that had one.
        is_dated = (times < ABSURD) & (kinds != Kind.QUERY)
        last_dated = np.maximum.accumulate(np.where(is_dated, np.arange(1, len(times) + 1), 0))
        clock = np.append(self._clock, times)[last_dated]
        self._clock = float(clock[-1])
        times = np.where(forgets, clock, times)
        latest = np.fmax.accumulate(np.where(forgets, times.clip(self._latest), self._latest))
        # In a stream that is in time order these are the forgets alone, so little is hashed.
        suspects = np.flatnonzero(times <= latest)
        if len(suspects):
            self._latest = float(latest[-1])
            events = (
                batch[suspects].select("kind", "src", "dst", pl.Series(times[suspects])).iter_rows()
            )
            for at, (kind, src, dst, time) in zip(suspects, events, strict=True):
                if kind == Kind.FORGET:
                    self._times[self._digest(src)] = max(time, self._forgotten_at(src))
                else:
                    barred[at] = time <= max(self._forgotten_at(src), self._forgotten_at(dst))
        return barred

    def export(self) -> tuple[dict[str, Any], pl.DataFrame]:
        times = pl.DataFrame([list(self._times), list(self._times.values())], SCHEMA, orient="col")
        return {"key": self._key, "clock": self._clock}, times

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._times = self._times.copy()
        return twin

    def _forgotten_at(self, user: str | None) -> float:
        return self._times.get(self._digest(user), -math.inf) if user else -math.inf

    def _digest(self, user: str) -> bytes:
        return hashlib.blake2s(user.encode(), key=self._key.encode(), digest_size=16).digest()
