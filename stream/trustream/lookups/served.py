"""A server's look-ups, from committed state. One thread updates that, and any other may ask."""

import math
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import asdict, astuple
from numpy.typing import NDArray

from trustream.engine.capture import Capture
from trustream.engine.engine import Engine
from trustream.lookups import answers
from trustream.lookups.answers import RefusalError
from trustream.lookups.suggestions import suggest
from trustream.lookups.ties import TieIndex
from trustream.records import PROFILE_DECODER, Profile, Trust

REBUILD_SECONDS = 60
"""An index that has changes is replaced at this age, or sooner if they outnumber its links."""
REBUILD_PAUSE = 20
"""The least time between two builds, as a multiple of the time that one takes."""


class ServedState(NamedTuple):
    engines: "DoubleBuffer"
    indexer: "Indexer"
    freshness: dict[str, Any]
    """The fields that every answer ends with."""


class Lookups:
    """One method for each look-up over HTTP, and the state that they read."""

    def __init__(self, max_age: float) -> None:
        self.profiles = Profiles()
        self._max_age = max_age
        self._served: ServedState | None = None

    def update(self, engine: Engine, applied: list[pl.DataFrame] | None, as_of: float) -> Engine:
        """Answer from `engine` from now on. Return the one that the caller must go on with.

        `applied` is its batches since the last call returned it, or None if it is another engine.
        """
        freshness = {"as_of": round(as_of, 3), "next_seq": engine.counts.predictions}
        if not self._served:
            engines, indexer = DoubleBuffer(engine), Indexer(engine)
        else:
            engines, indexer, _ = self._served
            indexer.follow(engine, applied)
            if applied is None:
                engines.replace(engine)
            elif applied:
                engine = engines.swap(engine, applied)
        self._served = ServedState(engines, indexer, freshness)
        return engine

    def forget(self, users: Iterable[str]) -> None:
        """Delete these users' profiles. Tombstones come later, and only while a refresher runs."""
        for user in users:
            self.profiles.put(user.encode(), b"")

    def age(self) -> float:
        """Return the seconds since the `as_of` of the answers."""
        return time.time() - self._served.freshness["as_of"] if self._served else math.nan

    def why_unready(self) -> str | None:
        if not self._served:
            return "look-ups are waiting for the learner's model"
        age = self.age()
        return f"look-ups are {age:.0f} s behind the journal" if age > self._max_age else None

    def trust(self, src: str, dst: str) -> answers.TrustAnswer:
        served = self._current()
        (trust,) = served.engines.predict_pairs([src], [dst])
        return answers.TrustAnswer(*astuple(trust), **served.freshness)

    def trust_many(self, pairs: list[tuple[str, str]]) -> answers.TrustAnswers:
        served = self._current()
        results = served.engines.predict_pairs([src for src, _ in pairs], [dst for _, dst in pairs])
        return answers.TrustAnswers(results, **served.freshness)

    def profile(self, user: str) -> answers.ProfileAnswer:
        served = self._current()
        # A forget that lies inside a snapshot was never seen here.
        profile = self.profiles.get(user, served.engines.forgets(user))
        if not profile or not served.engines.knows([user])[0]:
            detail = "this user is unknown, forgotten, or newer than the last refresh"
            raise RefusalError(404, "no_profile", detail)
        return answers.ProfileAnswer(**asdict(profile), **served.freshness)

    def suggestions(self, user: str, limit: int) -> answers.Suggestions:
        served = self._current()
        found = suggest(served.indexer.index, served.engines, user, limit)
        return answers.Suggestions(user, found, **served.freshness)

    def _current(self) -> ServedState:
        if not self._served:
            raise RefusalError(503, "not_ready", str(self.why_unready()))
        return self._served


class DoubleBuffer:
    """Two engines that take turns, so no look-up waits for a batch, a table's growth or a load.

    Any thread may read the front one. One thread owns the back one, and calls `swap` or `replace`.
    """

    def __init__(self, engine: Engine) -> None:
        self.keeps_links = engine.keeps_links
        self._lock = threading.Lock()
        self.replace(engine)

    def swap(self, back: Engine, applied: list[pl.DataFrame]) -> Engine:
        """Answer from `back`, which is ahead by `applied`. Return the other engine, caught up."""
        front = self._engine
        self._put_in_front(back)
        front.start(pl.concat(applied))
        return front

    def replace(self, engine: Engine) -> None:
        """Answer from a copy of `engine`."""
        self._put_in_front(engine.copy())

    def predict_pairs(self, src: list[str], dst: list[str]) -> list[Trust]:
        with self._lock:
            return self._engine.predict_pairs(src, dst)

    def relations_between(self, src: list[str], dst: list[str]) -> NDArray[np.uint32]:
        with self._lock:
            return self._engine.relations_between(src, dst)

    def knows(self, users: list[str]) -> NDArray[np.bool_]:
        with self._lock:
            return self._engine.knows(users)

    def forgets(self, user: str) -> int:
        with self._lock:
            return self._engine.forgets(user)

    def _put_in_front(self, engine: Engine) -> None:
        with self._lock:
            self._engine = engine


class Profiles:
    """The published profiles, as bytes, which cost the garbage collector nothing. One writer."""

    def __init__(self) -> None:
        self._records: dict[bytes, bytes] = {}
        self._forgets: dict[bytes, int] = {}

    def __len__(self) -> int:
        return len(self._records)

    def get(self, user: str, forgets: int) -> Profile | None:
        """Return the user's profile, unless it was trained before the last of so many forgets."""
        key = user.encode()
        # In the reverse of the order of writing, so an old record never passes for its successor.
        is_current = self._forgets.get(key, 0) >= forgets
        record = self._records.get(key)
        return PROFILE_DECODER.decode(record) if record and is_current else None

    def put(self, key: bytes, record: bytes, forgets: int = 0) -> None:
        """Store a record, or delete it if empty. It was trained after so many `forgets`."""
        if record:
            self._records[key] = record
        else:
            self._records.pop(key, None)
        if forgets:
            self._forgets[key] = forgets
        else:
            self._forgets.pop(key, None)


class Indexer:
    """Keeps the index fresh: it adds new ties at once, and rebuilds in a thread of its own."""

    def __init__(self, engine: Engine) -> None:
        self._thread = ThreadPoolExecutor(1, "index")
        self._building: Future[TieIndex] | None = None
        self._missed: list[pl.DataFrame] = []
        self._has_gap = False
        self.index = self._build(engine.capture(signs=False))

    def follow(self, engine: Engine, applied: list[pl.DataFrame] | None) -> None:
        """Add the batches that `engine` has `applied` since the last call, or rebuild if None."""
        self._has_gap |= applied is None
        if applied:
            batch = pl.concat(applied)
            self.index.add_events(batch)
            if self._building:
                self._missed.append(batch)
        if not self._building:
            if self._is_due():
                capture = engine.capture(signs=False).detached()
                self._building, self._has_gap = self._thread.submit(self._build, capture), False
        elif self._building.done():
            index = self._building.result()
            if self._missed:
                index.add_events(pl.concat(self._missed))
            self.index, self._building, self._missed = index, None, []

    def _is_due(self) -> bool:
        age, index = time.monotonic() - self._built, self.index
        is_stale = index.changes > index.size or (index.changes > 0 and age > REBUILD_SECONDS)
        return self._has_gap or (is_stale and age > REBUILD_PAUSE * self._cost)

    def _build(self, capture: Capture) -> TieIndex:
        started = time.thread_time()
        index = TieIndex(capture.view())
        self._built, self._cost = time.monotonic(), time.thread_time() - started
        return index
