"""Begins a service's history: from nothing, from a replay's state or from a backup."""

import secrets

from msgspec.structs import replace

from trustream.engine.engine import SEMANTICS, Engine
from trustream.engine.state import State
from trustream.errors import UsageError
from trustream.kafka.admin import Admin, TopicLayout, distance
from trustream.kafka.cluster import Offsets
from trustream.kafka.journal import Cursor
from trustream.service.history import JournalPosition, save_verified
from trustream.service.options import RunOptions, store_of
from trustream.service.replica import CommittedModel
from trustream.snapshots.saves import read_save
from trustream.snapshots.store import SnapshotStore


def first_engine(options: RunOptions) -> tuple[Engine, State | None, State | None]:
    """Return the engine that a new history starts with, and the imported snapshot and refresh."""
    if not options.init_from:
        return Engine(options.settings()), None, None
    if not SnapshotStore(options.init_from).numbers():
        raise UsageError(
            f"--init-from {options.init_from} holds no snapshot. A replay writes one to OUT/state."
        )
    state, refresh = read_save(options.init_from)
    return Engine(options.settings(state.facts["settings"]), state), state, refresh


def begin_history(
    options: RunOptions, admin: Admin, layout: TopicLayout, offset: int
) -> CommittedModel:
    """Write the first snapshot. The journal names no lineage before this is safely stored."""
    engine, imported, refresh = first_engine(options)
    cursor = _first_cursor(options, admin, layout, imported)
    position = JournalPosition(cursor, SEMANTICS, options.init_from)
    config, occasion = options.settings().service, "The first snapshot"
    if refresh:
        save_verified(store_of(config, "refresh"), 0, refresh, occasion)
    save_verified(
        store_of(config, "snapshot"), offset, position.added_to(engine.export()), occasion
    )
    return CommittedModel(engine, position, offset)


def check_import(options: RunOptions, position: JournalPosition) -> None:
    """Raise if `--init-from` would be ignored. A restart may repeat the original one."""
    if options.init_from not in (None, position.imported):
        raise UsageError(
            f"this service already has a history, which did not begin with {options.init_from}."
            " Leave out --init-from, or import with an empty --state and a new journal."
        )


def _first_cursor(
    options: RunOptions, admin: Admin, layout: TopicLayout, imported: State | None
) -> Cursor:
    """Return the first cursor. A backup of this events topic keeps its offsets in every source."""
    lineage, events, journal = secrets.token_hex(8), admin.cluster.events, admin.cluster.journal
    backup = JournalPosition.of(imported.facts) if imported and options.start_at is None else None
    if backup and backup.cursor.topic_ids.get(events) == layout.ids[events]:
        topic_ids = backup.cursor.topic_ids | {journal: layout.ids[journal]}
        return replace(backup.cursor, lineage=lineage, sequence=0, topic_ids=topic_ids)
    return Cursor(lineage, 0, layout.ids, _start(options, admin, imported))


def _start(options: RunOptions, admin: Admin, imported: State | None) -> Offsets:
    """Return the offsets that `--start-at` asks for."""
    topics = admin.cluster.inputs
    if isinstance(options.start_at, float):
        return admin.offsets_at(topics, options.start_at)
    starts, ends = admin.starts(topics), admin.ends(topics)
    if options.start_at or not imported:
        return ends if options.start_at == "latest" else starts
    if distance(starts, ends):
        raise UsageError(
            f"{options.init_from} may already hold some of the events in {', '.join(topics)}."
            " Say where to go on, with --start-at earliest, latest or a time."
        )
    return starts
