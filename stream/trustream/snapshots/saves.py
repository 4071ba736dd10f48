"""A model's folder: one snapshot and its refresh, which any number of callers may save at once.

An object store has no locks. So each save takes a number of its own, above all that are there, and
writes its refresh and then its snapshot under it. The complete snapshot with the highest number is
the folder's state, and whatever has a lower number may be deleted by anyone.
"""

import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from trustream.engine.state import State
from trustream.errors import UsageError
from trustream.outputs import state_in_place
from trustream.snapshots.store import DamagedStateError, SnapshotStore, StoreError

FIRST_NUMBER = 10**11
"""Saves with lower numbers counted their snapshots and their refreshes apart."""
SPREAD = 10**9
"""Saves that begin together choose among so many numbers."""
DELETE_ATTEMPTS = 5

Found = TypeVar("Found")


def check_not_a_service(folder: str | Path) -> None:
    if (label := SnapshotStore(folder).newest_manifest()) and "service" in label.facts:
        raise UsageError(
            f"{folder} is the --state of a service, which cannot go on without its snapshots."
            " Save to another folder."
        )


def write_save(folder: str | Path, snapshot: State, refresh: State | None) -> None:
    """Replace the folder's state. If this fails, the earlier state stays whole."""
    snapshots, refreshes = SnapshotStore(folder), SnapshotStore(folder, "refresh")
    with state_in_place(folder):
        highest = max([FIRST_NUMBER, *snapshots.begun(), *refreshes.begun()])
        number = highest + 1 + secrets.randbelow(SPREAD)
        try:
            if refresh:
                refreshes.save(number, refresh)
            snapshots.save(number, snapshot)
        except StoreError:
            # A later save that has finished deletes this one, which it would have replaced anyway.
            if _newest_number(snapshots) <= number:
                with suppress(StoreError):
                    refreshes.delete(number)
                raise
        newest = max(number, _newest_number(snapshots))
        # In this order, so that a snapshot which can still be read has its refresh.
        _delete_older(snapshots, newest)
        _delete_older(refreshes, newest)


def read_snapshot(folder: str | Path) -> State:
    return _read(folder, SnapshotStore.newest)


def read_save(folder: str | Path) -> tuple[State, State | None]:
    """The newest intact snapshot, and the refresh that was saved with it."""

    def both(snapshots: SnapshotStore) -> tuple[State, State | None] | None:
        while found := snapshots.newest_numbered():
            number, snapshot = found
            refresh = _refresh_of(folder, number, snapshot.facts)
            if refresh or number in snapshots.numbers():
                return snapshot, refresh
        return None

    return _read(folder, both)


def read_refresh(folder: str | Path) -> State | None:
    """That of the newest snapshot, which is not loaded."""

    def refresh_alone(snapshots: SnapshotStore) -> list[State | None] | None:
        while numbers := snapshots.numbers():
            label = snapshots.newest_manifest()
            refresh = _refresh_of(folder, numbers[0], label.facts if label else {})
            if refresh or numbers[0] in snapshots.numbers():
                return [refresh]
        return None

    return _read(folder, refresh_alone)[0]


def _refresh_of(folder: str | Path, snapshot: int, facts: dict[str, Any]) -> State | None:
    """None if the snapshot has none, or if a later save has deleted both."""
    refreshes = SnapshotStore(folder, "refresh")
    if "service" in facts:  # its refresher does not wait for snapshots
        return refreshes.newest()
    for number in refreshes.numbers():
        if number == snapshot or max(number, snapshot) < FIRST_NUMBER:
            return refreshes.load(number)
    return None


def _read(folder: str | Path, read: Callable[[SnapshotStore], Found | None]) -> Found:
    """A failure counts only if no save has changed the folder in the meantime."""
    snapshots = SnapshotStore(folder)
    with state_in_place(folder):
        while True:
            before = snapshots.numbers()
            try:
                if found := read(snapshots):
                    return found
                inner = Path(folder, "state")
                hint = f" Did you mean {inner}?" if inner.is_dir() else ""
                raise UsageError(f"{folder} holds no saved state.{hint}")
            except (UsageError, DamagedStateError):
                if snapshots.numbers() == before:
                    raise


def _newest_number(snapshots: SnapshotStore) -> int:
    return max(snapshots.numbers(), default=0)


def _delete_older(store: SnapshotStore, newest: int) -> None:
    """Another save may be deleting the same files, or still writing them."""
    for attempts_left in reversed(range(DELETE_ATTEMPTS)):
        try:
            if not (older := [number for number in store.begun() if number < newest]):
                return
            for number in older:
                store.delete(number)
        except StoreError:
            if not attempts_left:
                raise
