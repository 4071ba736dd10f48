"""Holds the tables of users and links, grows them, and runs their kernel."""

from typing import Self

import jax
import numpy as np
from numpy.typing import NDArray

from trustream.engine.events import Events, encoded
from trustream.engine.state import State
from trustream.settings.schema import Caps
from trustream_core.graph import directory, hashing, links, resolve
from trustream_core.graph.resolve import RESOLVED_EVENT, EventBuffer, Tables
from trustream_core.runtime.allocation import on_cpu
from trustream_core.runtime.loops import MAX_BATCH, aligned, copied

SPARE = 2048
"""Both tables can always take this many more events, so a look-up never waits for one to grow."""


class GraphTables:
    """The directory, from ids to rows, and the links, from pairs of rows to their relations."""

    _tables: Tables
    _resolve: jax.stages.Compiled

    def __init__(self, keeps_links: bool, secret: hashing.Secret, tables: Tables) -> None:
        self._keeps_links, self._secret, self._buffer = keeps_links, secret, EventBuffer.blank()
        self._resolved = on_cpu(aligned(MAX_BATCH, len(resolve.ResolvedEvent._fields)))
        self._adopt(tables)

    @classmethod
    def of(cls, state: State, keeps_links: bool, caps: Caps) -> Self:
        secret, pieces = hashing.new_secret(), state.frames["users"].iter_slices(hashing.PIECE)
        keys = hashing.keys(secret, (encoded(piece["user"]) for piece in pieces))
        pairs = state.arrays["pairs"] + 1, state.arrays["relations"], state.facts["links"]
        users = directory.build(keys, caps.users, 2 * SPARE)
        return cls(keeps_links, secret, Tables(users, links.build(*pairs, caps.links, SPARE)))

    def resolve_events(self, events: Events, asked: NDArray[np.bool_] | bool) -> NDArray[np.void]:
        """Apply at most `MAX_BATCH` events, and return a `RESOLVED_EVENT` for each.

        Those `asked` want an answer.
        """
        self._buffer.fill(events.kinds, asked, events.times, events.ids)
        self._reserve(count := len(events.kinds))
        state = self._tables, self._resolved
        self._tables, self._resolved = self._resolve(state, self._secret, self._buffer)
        self._count()
        self._reserve(SPARE)
        return copied(self._resolved, count, RESOLVED_EVENT)

    def link_slots(self) -> NDArray[np.uint32]:
        """Return a view of the link table."""
        return self._tables.links.view()

    def copy(self) -> Self:
        tables = Tables(*(table.copy() for table in self._tables))
        return type(self)(self._keeps_links, self._secret, tables)

    def _reserve(self, events: int) -> None:
        users, pairs = self._tables
        if not self.users.fits(2 * events):
            self._adopt(self._tables._replace(users=directory.grown(users, 2 * events)))
        if not self.links.fits(events):
            self._adopt(self._tables._replace(links=links.grown(pairs, events)))

    def _adopt(self, tables: Tables) -> None:
        self._tables, arguments = tables, ((tables, self._resolved), self._secret, self._buffer)
        self._resolve = resolve.resolve_events.compiled(self._keeps_links, *arguments)
        self._count()

    def _count(self) -> None:
        self.users, self.links = self._tables.users.occupancy(), self._tables.links.occupancy()
