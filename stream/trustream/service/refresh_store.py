"""The refresh that is in force, and its copy in the state folder."""

import logging
import time
from dataclasses import replace

import polars as pl

from trustream.refresh import Refresh
from trustream.storage.snapshots import DamagedStateError, Shelf, StoreError

logger = logging.getLogger(__name__)


class RefreshStore:
    """Only one copy is kept. Without it the next refresh starts cold, and nothing else is lost."""

    def __init__(self, shelf: Shelf) -> None:
        self.current: Refresh | None = None
        self.made = 0.0
        self._shelf = shelf
        self._saved: tuple[Refresh | None, list[int]] = None, []
        try:
            if found := shelf.newest_numbered():
                self.current, self.made = Refresh.restore(found[1]), shelf.label(found[0]).time
                self._saved = self.current, [found[0]]
        except DamagedStateError:
            logger.warning("The stored refresh is damaged, so the next one starts cold.")

    def accept(self, refresh: Refresh) -> None:
        self.current, self.made = refresh, time.time()

    def erase(self, whom: pl.Expr) -> None:
        if self.current and (users := self.current.profiles.filter(whom)["user"].to_list()):
            # They may come back just as they were, and must then be profiled again.
            self.current = replace(self.current.without(users), fingerprint="")

    def save(self) -> None:
        """Leave the current refresh on the shelf, and nothing from a deposed refresher."""
        try:
            present = self._shelf.begun()
            if self._saved[0] is self.current and self._saved[1] == present:
                return
            numbers = [max(present, default=0) + 1] if self.current else []
            if self.current:
                self._shelf.save(numbers[0], self.current.export(), self.made)
            for number in present:
                self._shelf.delete(number)
            self._saved = self.current, numbers
        except StoreError as error:
            logger.error("The refresh was not stored, and will be tried again: %s", error)
