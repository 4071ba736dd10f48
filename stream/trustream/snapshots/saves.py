"""Saves and reads a model's folder: one snapshot and its refresh. Many callers may save at once.

An object store has no locks. So each save takes a number of its own, above all that are there, and
writes its refresh and then its snapshot under it. The complete snapshot with the highest number is
the folder's state, and whatever has a lower number may be deleted by anyone.
"""

import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from trustream.engine.migrations import FIRST_SAVE_NUMBER, is_same_save
from trustream.engine.state import State
from trustream.errors import UsageError
from trustream.outputs import state_in_place
from trustream.snapshots.store import DamagedStateError, SnapshotStore, StoreError

SPREAD = 10**9
"""Saves that begin together choose among so many numbers."""
DELETE_ATTEMPTS = 5

Found = TypeVar("Found")


def check_not_a_service(folder: str | Path) -> None:
    if (manifest := SnapshotStore(folder).newest_manifest()) and "service" in manifest.facts:
        raise UsageError(
            f"{folder} is the --state of a service, which cannot go on without its snapshots."
            " Save to another folder."
        )


def write_save(folder: str | Path, snapshot: State, refresh: State | None) -> None:
    """Replace the folder's state. If this fails, the earlier state stays whole."""
    snapshots, refreshes = SnapshotStore(folder), SnapshotStore(folder, "refresh")
    with state_in_place(folder):
        highest = max([FIRST_SAVE_NUMBER, *snapshots.begun(), *refreshes.begun()])
        number = highest + 1 + secrets.randbelow(SPREAD)
        try:
            if refresh:
                refreshes.save(number, refresh)
            snapshots.save(number, snapshot)
        except StoreError:
            # A later save that has finished deletes this one, which it would have replaced anyway.
            if max(snapshots.numbers(), default=0) <= number:
                with suppress(StoreError):
                    refreshes.delete(number)
                raise
        newest = max([number, *snapshots.numbers()])
        # In this order, so that a snapshot which can still be read has its refresh.
        _delete_older(snapshots, newest)
        _delete_older(refreshes, newest)


def read_snapshot(folder: str | Path) -> State:
    return _read(folder, SnapshotStore.newest)


def read_save(folder: str | Path) -> tuple[State, State | None]:
    """Return the newest intact snapshot, and the refresh that was saved with it."""

    def both(snapshots: SnapshotStore) -> tuple[State, State | None] | None:
        while found := snapshots.newest_numbered():
            number, snapshot = found
            refresh = _refresh_of(folder, number, snapshot.facts)
            if refresh or number in snapshots.numbers():
                return snapshot, refresh
        return None

    return _read(folder, both)


def read_refresh(folder: str | Path) -> State | None:
    """Return the newest snapshot's refresh, without loading the snapshot."""

    def refresh_alone(snapshots: SnapshotStore) -> list[State | None] | None:
        while numbers := snapshots.numbers():
            manifest = snapshots.newest_manifest()
            refresh = _refresh_of(folder, numbers[0], manifest.facts if manifest else {})
            if refresh or numbers[0] in snapshots.numbers():
                return [refresh]
        return None

    return _read(folder, refresh_alone)[0]


def _refresh_of(folder: str | Path, snapshot: int, facts: dict[str, Any]) -> State | None:
    """Return a snapshot's refresh, or None if it has none or a later save has deleted both."""
    refreshes = SnapshotStore(folder, "refresh")
    if "service" in facts:  # its refresher does not wait for snapshots
        return refreshes.newest()
    for number in refreshes.numbers():
        if is_same_save(snapshot, number):
            return refreshes.load(number)
    return None


def _read(folder: str | Path, read: Callable[[SnapshotStore], Found | None]) -> Found:
    """Return what `read` finds. If it fails while a save changes the folder, try again."""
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


def _delete_older(store: SnapshotStore, newest: int) -> None:
    """Delete the older states, with retries: another save may be deleting or writing them."""
    for attempts_left in reversed(range(DELETE_ATTEMPTS)):
        try:
            if not (older := [number for number in store.begun() if number < newest]):
                return
            for number in older:
                store.delete(number)
        except StoreError:
            if not attempts_left:
                raise
