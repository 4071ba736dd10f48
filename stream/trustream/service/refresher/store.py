"""Keeps the refresh that is in force, and its copy in the state folder."""

import logging
import time
from dataclasses import replace

import polars as pl

from trustream.refresh import Refresh
from trustream.snapshots.store import DamagedStateError, SnapshotStore, StoreError

logger = logging.getLogger(__name__)


class RefreshStore:
    """Keeps one copy. If that is lost, the next refresh starts cold and nothing else happens."""

    def __init__(self, store: SnapshotStore) -> None:
        self.current: Refresh | None = None
        self.made = 0.0
        self._store = store
        self._saved: tuple[Refresh | None, int | None] = None, None
        try:
            if found := store.newest_numbered():
                self.current, self.made = Refresh.restore(found[1]), store.manifest(found[0]).time
                self._saved = self.current, found[0]
        except DamagedStateError:
            logger.warning("The stored refresh is damaged, so the next one starts cold.")

    def accept(self, refresh: Refresh) -> None:
        self.current, self.made = refresh, time.time()

    def erase(self, whom: pl.Expr) -> None:
        if self.current and (users := self.current.profiles.filter(whom)["user"].to_list()):
            # They may come back just as they were, and must then be profiled again.
            self.current = replace(self.current.without(users), fingerprint="")

    def save(self) -> bool:
        """Store the current refresh and delete any other. Return whether that worked."""
        try:
            present = self._store.begun()
            newest = max(present, default=0)
            if not self.current:
                self._saved = None, None
            elif self._saved[0] is not self.current or self._saved[1] != newest or not present:
                self._store.save(newest + 1, self.current.export(), self.made)
                self._saved = self.current, newest + 1
            self._store.delete(*(number for number in present if number != self._saved[1]))
        except StoreError as error:
            logger.error("The stored refresh was not replaced, and will be tried again: %s", error)
            return False
        return True
