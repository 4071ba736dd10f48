"""The compiled tables of users and links, and the kernel that takes them through events."""

from typing import Self

import jax
import numpy as np
from numpy.typing import NDArray

from trustream.engine.events import Events, encoded
from trustream.engine.state import State
from trustream.settings.schema import Caps
from trustream_core.graph import directory, hashing, links
from trustream_core.graph.resolve import (
    RESOLVED_EVENT,
    EventBuffer,
    ResolvedEvent,
    Tables,
    resolve_events,
)
from trustream_core.runtime.allocation import on_cpu
from trustream_core.runtime.loops import MAX_BATCH, aligned, copied

SPARE = 2048
"""Both tables always have room for this many events, so a look-up never waits for one to grow."""


class Relations:
    _tables: Tables
    _take: jax.stages.Compiled

    def __init__(self, keeps_links: bool, secret: hashing.Secret, tables: Tables) -> None:
        self._keeps_links, self._secret, self._tray = keeps_links, secret, EventBuffer.blank()
        self._lines = on_cpu(aligned(MAX_BATCH, len(ResolvedEvent._fields)))
        self._adopt(tables)

    @classmethod
    def of(cls, state: State, keeps_links: bool, caps: Caps) -> Self:
        secret, pieces = hashing.new_secret(), state.frames["users"].iter_slices(hashing.PIECE)
        keys = hashing.keys(secret, (encoded(piece["user"]) for piece in pieces))
        pairs = state.arrays["pairs"] + 1, state.arrays["relations"], state.facts["links"]
        users = directory.build(keys, caps.users, 2 * SPARE)
        return cls(keeps_links, secret, Tables(users, links.build(*pairs, caps.links, SPARE)))

    def resolve_events(self, events: Events, asked: NDArray[np.bool_] | bool) -> NDArray[np.void]:
        """Apply at most `MAX_BATCH` events, and give a `ResolvedEvent` for each.

        Those `asked` want an answer.
        """
        tray, count = self._tray, len(events.kinds)
        clock = np.fmax(np.minimum(np.maximum(events.times, 1), 2**32 - 1), 0)  # NaN becomes 0
        tray.events[:count, 0], tray.events[:count, 1] = events.kinds, asked
        tray.events[:count, 2], tray.size[()] = clock, count
        tray.page.fill(events.ids)
        self._make_room(count)
        self._tables, self._lines = self._take((self._tables, self._lines), self._secret, tray)
        self._count()
        self._make_room(SPARE)
        return copied(self._lines, count, RESOLVED_EVENT)

    def link_slots(self) -> NDArray[np.uint32]:
        """A view of the table."""
        return self._tables.links.view()

    def copy(self) -> Self:
        tables = Tables(*(table.copy() for table in self._tables))
        return type(self)(self._keeps_links, self._secret, tables)

    def _make_room(self, events: int) -> None:
        users, pairs = self._tables
        if not self.users.fits(2 * events):
            self._adopt(self._tables._replace(users=directory.grown(users, 2 * events)))
        if not self.links.fits(events):
            self._adopt(self._tables._replace(links=links.grown(pairs, events)))

    def _adopt(self, tables: Tables) -> None:
        self._tables, state = tables, (tables, self._lines)
        self._take = resolve_events.compiled(self._keeps_links, state, self._secret, self._tray)
        self._count()

    def _count(self) -> None:
        self.users, self.links = self._tables.users.tally(), self._tables.links.tally()
