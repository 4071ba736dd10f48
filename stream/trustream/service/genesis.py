"""The beginning of a history: from nothing, from a replay's state or from a backup."""

import secrets

from msgspec.structs import replace

from trustream.engine.engine import SEMANTICS, Engine
from trustream.engine.state import State
from trustream.errors import UsageError
from trustream.kafka.admin import Admin, Layout, distance
from trustream.kafka.cluster import Offsets
from trustream.kafka.journal import Cursor
from trustream.service.history import Stamp, store
from trustream.service.plan import Plan, shelf_of
from trustream.service.replica import Committed
from trustream.storage.saves import read_save
from trustream.storage.snapshots import Shelf


def first_engine(plan: Plan) -> tuple[Engine, State | None, State | None]:
    """Return the engine that a new history starts with, and the imported snapshot and refresh."""
    if not plan.init_from:
        return Engine(plan.settings()), None, None
    if not Shelf(plan.init_from).numbers():
        raise UsageError(
            f"--init-from {plan.init_from} holds no snapshot. A replay writes one to OUT/state."
        )
    state, refresh = read_save(plan.init_from)
    return Engine(plan.settings(state.facts["settings"]), state), state, refresh


def begin_history(plan: Plan, admin: Admin, layout: Layout, offset: int) -> Committed:
    """Write the first snapshot. The journal names no lineage before this is safely stored."""
    engine, imported, refresh = first_engine(plan)
    cursor = _first_cursor(plan, admin, layout, imported)
    stamp, config = Stamp(cursor, SEMANTICS, plan.init_from), plan.settings().service
    occasion = "The first snapshot"
    if refresh:
        store(shelf_of(config, "refresh"), 0, refresh, occasion)
    store(shelf_of(config, "snapshot"), offset, stamp.on(engine.export()), occasion)
    return Committed(engine, stamp, offset)


def check_import(plan: Plan, stamp: Stamp) -> None:
    """A restart may repeat `--init-from`, but one that would be ignored is a mistake."""
    if plan.init_from not in (None, stamp.imported):
        raise UsageError(
            f"this service already has a history, which did not begin with {plan.init_from}."
            " Leave out --init-from, or import with an empty --state and a new journal."
        )


def _first_cursor(plan: Plan, admin: Admin, layout: Layout, imported: State | None) -> Cursor:
    """A backup of this events topic keeps its place in every source, past or present."""
    lineage, events, journal = secrets.token_hex(8), admin.cluster.events, admin.cluster.journal
    backup = Stamp.of(imported.facts) if imported and plan.start_at is None else None
    if backup and backup.cursor.topic_ids.get(events) == layout.ids[events]:
        topic_ids = backup.cursor.topic_ids | {journal: layout.ids[journal]}
        return replace(backup.cursor, lineage=lineage, sequence=0, topic_ids=topic_ids)
    return Cursor(lineage, 0, layout.ids, _start(plan, admin, imported))


def _start(plan: Plan, admin: Admin, imported: State | None) -> Offsets:
    topics = admin.cluster.inputs
    if isinstance(plan.start_at, float):
        return admin.offsets_at(topics, plan.start_at)
    starts, ends = admin.starts(topics), admin.ends(topics)
    if plan.start_at or not imported:
        return ends if plan.start_at == "latest" else starts
    if distance(starts, ends):
        raise UsageError(
            f"{plan.init_from} may already hold some of the events in {', '.join(topics)}."
            " Say where to go on, with --start-at earliest, latest or a time."
        )
    return starts
