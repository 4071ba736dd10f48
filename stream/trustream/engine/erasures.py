"""Who was forgotten, and when, without keeping who they were."""

import copy
import hashlib
import math
import secrets
from typing import Any, Self

import numpy as np
import polars as pl

from trustream.engine.events import FORGET, QUERY, Events

SCHEMA = pl.Schema({"digest": pl.Binary(), "ts": pl.Float64(), "forgets": pl.Int64()})
ABSURD = 4_102_444_800
"""The year 2100. A forget dated later would bar its user for ever."""
NEVER = -math.inf, 0
"""The latest date of a user's forgets, and their number, for one who has none."""


class Erasures:
    """Keeps a late event from bringing a user back. An id is held only as a keyed hash."""

    def __init__(
        self, facts: dict[str, Any] | None = None, stored: pl.DataFrame | None = None
    ) -> None:
        """From what `export` gave, or empty. A state that counts no forgets had one of each."""
        self._key: str = facts["key"] if facts else secrets.token_hex(16)
        self._clock: float = facts["clock"] if facts else 0.0
        stored = SCHEMA.to_frame() if stored is None else stored
        counts = stored.get_column("forgets", default=pl.ones(len(stored), pl.Int64, eager=True))
        dated = zip(stored["ts"], counts, strict=True)
        self._by_digest: dict[bytes, tuple[float, int]] = dict(
            zip(stored["digest"], dated, strict=True)
        )
        self._latest = max(self._by_digest.values(), default=NEVER)[0]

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
                    last, count = self._of(user)
                    self._by_digest[self._digest(user)] = max(time, last), count + 1
                elif time <= max(self._of(user), self._of(other))[0]:
                    barred.append(at)
        return barred

    def forgets(self, user: str) -> int:
        return self._of(user)[1]

    def export(self) -> tuple[dict[str, Any], pl.DataFrame]:
        rows = [(digest, *erasure) for digest, erasure in self._by_digest.items()]
        return {"key": self._key, "clock": self._clock}, pl.DataFrame(rows, SCHEMA, orient="row")

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._by_digest = self._by_digest.copy()
        return twin

    def _of(self, user: str) -> tuple[float, int]:
        return self._by_digest.get(self._digest(user), NEVER) if self._by_digest else NEVER

    def _digest(self, user: str) -> bytes:
        return hashlib.blake2s(user.encode(), key=self._key.encode(), digest_size=16).digest()
