"""The engine that look-ups read, while its twin takes the journal.

The published profiles, as a server holds them.

Keeps the index of suggestions fresh, without holding up the journal.

The answers, from committed state. One thread keeps that up to date, and any other may ask.
"""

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
from trustream.lookups.answers import (
    ProfileAnswer,
    RefusalError,
    Suggestions,
    TrustAnswer,
    TrustAnswers,
)
from trustream.lookups.suggestions import suggest
from trustream.lookups.ties import Index
from trustream.records import PROFILE_DECODER, Profile, Trust


class DoubleBuffer:
    """Two engines take turns, so no look-up waits for a batch, a table's growth or a load.

    Any thread may read. One thread owns the twin, and calls `exchange` or `replace`.
    """

    def __init__(self, engine: Engine) -> None:
        self.keeps_links = engine.keeps_links
        self._lock = threading.Lock()
        self.replace(engine)

    def exchange(self, ahead: Engine, applied: list[pl.DataFrame]) -> Engine:
        """Show the twin that has `applied` more. Returns the other, brought up to the same bits."""
        behind = self._engine
        self._show(ahead)
        behind.start(pl.concat(applied))
        return behind

    def replace(self, engine: Engine) -> None:
        self._show(engine.copy())

    def ask(self, src: list[str], dst: list[str]) -> list[Trust]:
        with self._lock:
            return self._engine.ask(src, dst)

    def between(self, src: list[str], dst: list[str]) -> NDArray[np.uint32]:
        with self._lock:
            return self._engine.between(src, dst)

    def knows(self, users: list[str]) -> NDArray[np.bool_]:
        with self._lock:
            return self._engine.knows(users)

    def forgets(self, user: str) -> int:
        with self._lock:
            return self._engine.forgets(user)

    def _show(self, engine: Engine) -> None:
        with self._lock:
            self._engine = engine


class Profiles:
    """One thread writes, and any may read. As bytes, they cost the garbage collector nothing."""

    def __init__(self) -> None:
        self._records: dict[bytes, bytes] = {}
        self._forgets: dict[bytes, int] = {}

    def __len__(self) -> int:
        return len(self._records)

    def get(self, user: str, forgets: int) -> Profile | None:
        """The user's profile, unless it was trained before the last of so many forgets."""
        key = user.encode()
        # In the reverse of the order of writing, so an old record never passes for its successor.
        is_current = self._forgets.get(key, 0) >= forgets
        record = self._records.get(key)
        return PROFILE_DECODER.decode(record) if record and is_current else None

    def put(self, key: bytes, record: bytes, forgets: int = 0) -> None:
        """An empty record is a tombstone. `forgets` counts the user's before the training."""
        if record:
            self._records[key] = record
        else:
            self._records.pop(key, None)
        if forgets:
            self._forgets[key] = forgets
        else:
            self._forgets.pop(key, None)

    def forget(self, users: Iterable[str]) -> None:
        for user in users:
            self.put(user.encode(), b"")


REBUILD_SECONDS = 60
"""An index that has changes is replaced at this age, or sooner if they outnumber its links."""
REST = 20
"""Between two builds lies this many times the length of one."""


class Indexer:
    """New ties count at once. A rebuild, in a thread of its own, brings the rest up to date."""

    def __init__(self, engine: Engine) -> None:
        self._thread = ThreadPoolExecutor(1, "index")
        self._building: Future[Index] | None = None
        self._missed: list[pl.DataFrame] = []
        self._has_gap = False
        self.index = self._build(engine.capture(signs=False))

    def follow(self, engine: Engine, applied: list[pl.DataFrame] | None) -> None:
        """`engine` has `applied` these since the last call, or with None, an unknown amount."""
        self._has_gap |= applied is None
        if applied:
            batch = pl.concat(applied)
            self.index.note(batch)
            if self._building:
                self._missed.append(batch)
        if not self._building:
            if self._is_due():
                self._building = self._thread.submit(
                    self._build, engine.capture(signs=False).detached()
                )
                self._has_gap = False
        elif self._building.done():
            index = self._building.result()
            if self._missed:
                index.note(pl.concat(self._missed))
            self.index, self._building, self._missed = index, None, []

    def _is_due(self) -> bool:
        age, index = time.monotonic() - self._built, self.index
        is_stale = index.changes > index.size or (index.changes > 0 and age > REBUILD_SECONDS)
        return self._has_gap or (is_stale and age > REST * self._cost)

    def _build(self, capture: Capture) -> Index:
        started = time.thread_time()
        index = Index(capture.view())
        self._built, self._cost = time.monotonic(), time.thread_time() - started
        return index


class Shown(NamedTuple):
    engines: DoubleBuffer
    indexer: Indexer
    freshness: dict[str, Any]
    """The fields that every answer ends with."""


class Lookups:
    def __init__(self, max_age: float) -> None:
        self.profiles = Profiles()
        self._max_age = max_age
        self._shown: Shown | None = None

    def show(self, engine: Engine, applied: list[pl.DataFrame] | None, as_of: float) -> Engine:
        """Answer from `engine` from now on. Returns the one that the caller must go on with.

        `applied` is what it has applied since the last call returned it, or None for another one.
        """
        freshness = {"as_of": round(as_of, 3), "next_seq": engine.counts.predictions}
        if not self._shown:
            engines, indexer = DoubleBuffer(engine), Indexer(engine)
        else:
            engines, indexer, _ = self._shown
            indexer.follow(engine, applied)
            if applied is None:
                engines.replace(engine)
            elif applied:
                engine = engines.exchange(engine, applied)
        self._shown = Shown(engines, indexer, freshness)
        return engine

    def forget(self, users: Iterable[str]) -> None:
        """Their tombstones come later, and only while a refresher runs."""
        self.profiles.forget(users)  # looked up each time, since a reread replaces them

    def age(self) -> float:
        return time.time() - self._shown.freshness["as_of"] if self._shown else math.nan

    def why_unready(self) -> str | None:
        if not self._shown:
            return "look-ups are waiting for the learner's model"
        age = self.age()
        return f"look-ups are {age:.0f} s behind the journal" if age > self._max_age else None

    def trust(self, src: str, dst: str) -> TrustAnswer:
        shown = self._now()
        return TrustAnswer(*astuple(shown.engines.ask([src], [dst])[0]), **shown.freshness)

    def trust_many(self, pairs: list[tuple[str, str]]) -> TrustAnswers:
        shown = self._now()
        answers = shown.engines.ask([src for src, _ in pairs], [dst for _, dst in pairs])
        return TrustAnswers(answers, **shown.freshness)

    def profile(self, user: str) -> ProfileAnswer:
        shown = self._now()
        # A forget that lies inside a snapshot was never seen here.
        profile = self.profiles.get(user, shown.engines.forgets(user))
        if not profile or not shown.engines.knows([user])[0]:
            detail = "this user is unknown, forgotten, or newer than the last refresh"
            raise RefusalError(404, "no_profile", detail)
        return ProfileAnswer(**asdict(profile), **shown.freshness)

    def suggestions(self, user: str, limit: int) -> Suggestions:
        shown = self._now()
        found = suggest(shown.indexer.index, shown.engines, user, limit)
        return Suggestions(user, found, **shown.freshness)

    def _now(self) -> Shown:
        if not self._shown:
            raise RefusalError(503, "not_ready", str(self.why_unready()))
        return self._shown
