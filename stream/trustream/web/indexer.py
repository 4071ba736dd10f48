"""Keeps the index of suggestions fresh, without holding up the journal."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

import polars as pl

from trustream.engine.capture import Capture
from trustream.engine.engine import Engine
from trustream.suggest import Index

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
