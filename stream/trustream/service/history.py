"""Ties a snapshot to its journal. A snapshot's number is the journal offset that follows it."""

from dataclasses import replace
from typing import Any, Self

import msgspec

from trustream.engine.state import State
from trustream.errors import TrustreamError
from trustream.kafka.admin import Admin, TopicLayout
from trustream.kafka.journal import Cursor
from trustream.settings import Settings
from trustream.snapshots.store import SnapshotStore, StoreError

RESTORE = "run with --init-from a snapshot or a replay's state, an empty --state and a new journal"


class JournalPosition(msgspec.Struct, frozen=True):
    """Where in which journal a snapshot was taken. It is stored among the snapshot's facts."""

    cursor: Cursor
    semantics: int
    imported: str | None
    """The `--init-from` with which the history began."""

    @classmethod
    def of(cls, facts: dict[str, Any]) -> Self | None:
        """Read it from a snapshot's facts. A replay's state has none."""
        return msgspec.convert(facts["service"], cls) if "service" in facts else None

    def added_to(self, state: State) -> State:
        """Return the state with this among its facts."""
        return replace(state, facts=state.facts | {"service": msgspec.to_builtins(self)})


def newest_snapshot(
    store: SnapshotStore, admin: Admin, after: int = -1
) -> tuple[int, State, JournalPosition] | None:
    """Load the newest intact snapshot, and raise if it belongs to another journal."""
    found = store.newest_numbered(after)
    if not found:
        return None
    number, state = found
    position = JournalPosition.of(state.facts)
    if not position:
        raise TrustreamError(
            "--state holds the state of a replay. Give that as --init-from, and an empty --state."
        )
    check_journal(position.cursor, admin.cluster.journal, admin.layout([admin.cluster.journal]))
    return number, state, position


def save_verified(store: SnapshotStore, number: int, state: State, occasion: str) -> None:
    """Write a state that the journal cannot go on without, and read it back."""
    try:
        store.save(number, state)
        store.verify(number)
    except StoreError as error:
        raise TrustreamError(f"{error}. {occasion} needs a writable --state with room.") from None


def check_journal(cursor: Cursor, journal: str, layout: TopicLayout) -> None:
    """Raise if the journal is not the topic that `cursor` was read from."""
    if cursor.topic_ids.get(journal) != layout.ids[journal]:
        raise TrustreamError(
            f"{journal} is not the journal that the snapshots in --state belong to: it was"
            " recreated, or --prefix, --state or the cluster is another service's."
            f" Correct that, or {RESTORE}."
        )


def leader_settings(stored: dict[str, Any]) -> Settings:
    """Return the model settings that a leader stored, which outrank this process's own."""
    try:
        return Settings.model_validate(stored)
    except ValueError:
        raise TrustreamError(
            "the leader uses settings that this release of trustream does not know. Upgrade it."
        ) from None
