"""The compiled tables of users and links, and the kernel that takes them through events."""

from typing import NamedTuple, Self

import jax
import numpy as np
from numpy.typing import NDArray

from trustream.engine.events import Events, encoded
from trustream.engine.state import State
from trustream.settings.caps import Caps
from trustream_core import directory, hashing, links
from trustream_core.blocks import BLOCK, joined
from trustream_core.intake import LINE, Sheet, Tables, Tray, take


class Taken(NamedTuple):
    lines: NDArray[np.void]  # a `Line` for each event
    sheets: list[Sheet]  # the same, for the sign model


class Relations:
    """Both tables always have room for one more block, so a query never waits for one to grow."""

    _tables: Tables
    _take: jax.stages.Compiled

    def __init__(self, keeps_links: bool, secret: hashing.Secret, tables: Tables) -> None:
        self._keeps_links, self._secret, self._tray = keeps_links, secret, Tray.blank()
        self._adopt(tables)
        self._make_room()

    @classmethod
    def of(cls, state: State, keeps_links: bool, caps: Caps) -> Self:
        secret, pieces = hashing.new_secret(), state.frames["users"].iter_slices(hashing.PIECE)
        keys = hashing.keys(secret, (encoded(piece["user"]) for piece in pieces))
        pairs = state.arrays["pairs"] + 1, state.arrays["relations"], state.facts["links"]
        tables = Tables(directory.build(keys, caps.users), links.build(*pairs, caps.links))
        return cls(keeps_links, secret, tables)

    def take(self, events: Events, asked: NDArray[np.bool_] | bool) -> Taken:
        """Apply at most `TRAY` events, of which those that are `asked` want an answer."""
        tray, count, sheets = self._tray, len(events.kinds), []
        clock = np.fmax(np.minimum(np.maximum(events.times, 1), 2**32 - 1), 0)  # NaN becomes 0
        tray.events[:count, 0], tray.events[:count, 1] = events.kinds, asked
        tray.events[:count, 2], tray.cursor[1] = clock, count
        tray.page.fill(events.ids)
        for start in range(0, count, BLOCK):
            tray.cursor[0] = start
            self._tables, sheet = self._take(self._tables, self._secret, tray)
            sheets.append(sheet)
            self._make_room()
        return Taken(joined([sheet.lines for sheet in sheets], count, LINE), sheets)

    def link_slots(self) -> NDArray[np.uint32]:
        """A view of the table."""
        return self._tables.links.view()

    def copy(self) -> Self:
        tables = Tables(*(table.copy() for table in self._tables))
        return type(self)(self._keeps_links, self._secret, tables)

    def _make_room(self) -> None:
        users, pairs = self._tables
        self.users, self.links = users.tally(), pairs.tally()
        if not self.users.fits(directory.ROOM):
            self._adopt(self._tables._replace(users=directory.grown(users)))
        if not self.links.fits(BLOCK):
            self._adopt(self._tables._replace(links=links.grown(pairs)))

    def _adopt(self, tables: Tables) -> None:
        self._tables = tables
        self._take = take.compiled(self._keeps_links, tables, self._secret, self._tray)
