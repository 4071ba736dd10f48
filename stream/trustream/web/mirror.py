"""The engine that look-ups read, while its twin takes the journal."""

import threading

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.engine.engine import Engine
from trustream.records import Trust


class Mirror:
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
