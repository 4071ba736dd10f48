"""Who trusts or follows whom, by source, which the engine's table of pairs cannot tell."""

import copy
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.engine.view import GraphView
from trustream.suggest.pairs import Pairs, Positions
from trustream.suggest.recent import Recent, hashed
from trustream_core.kinds import Kind, Relation

TIE = int(Relation.TRUST | Relation.FOLLOW)
MAX_TIES = 1000
"""How many of a user's ties a suggestion starts from."""
POPULAR = 1000
NEWNESS = 0.03
"""A user counts e times less towards activity once this share of all users is newer."""
LEAST_ACTIVITY = 0.05
ABSENT = 2**31
"""The position of a user who is not in the index."""


class Index:
    """A view of the graph, and the ties made since. Users are their positions in it.

    Nothing is ever taken out, so what it holds may no longer stand. One thread may `note` while
    others search.
    """

    def __init__(self, view: GraphView) -> None:
        self._ids = view.users["user"]
        hashes = hashed(self._ids)
        self._by_hash = hashes.argsort().astype(np.uint32)
        self._hashes = hashes[self._by_hash]

        src, dst, bits = view.pairs.ravel(), view.pairs[:, ::-1].ravel(), view.relations.ravel()
        is_tie = bits & TIE != 0
        is_other = (bits != 0) & ~is_tie
        self.others = Pairs(src[is_other], dst[is_other])
        """Distrust, support and forwards, where there is no tie."""
        src, dst = src[is_tie], dst[is_tie]
        self.ties = Pairs(src, dst)
        self._activity, self.popular = _activity(len(self._ids), src, dst)

        self.size = len(view.pairs)
        self.changes = 0
        """Events since the view was taken."""
        self._recent = Recent()
        self._new_ids: list[str] = []
        self._new_positions: dict[str, int] = {}

    def is_outgrown(self, more: int) -> bool:
        """Whether `more` events would make its picture of who is active too old."""
        return 8 * (self.changes + more) > self.size

    def note(self, batch: pl.DataFrame) -> None:
        """Take in events that the engine applies."""
        kinds = batch["kind"].to_numpy()
        self.changes += int(np.count_nonzero(kinds != Kind.QUERY))
        made = np.flatnonzero((kinds == Kind.TRUST) | (kinds == Kind.FOLLOW))
        self._recent = self._recent.plus(batch["src", "dst"][made])

    def for_a_search(self) -> Self:
        """A search gives new users positions of its own, so no answer depends on earlier ones."""
        twin = copy.copy(self)
        twin._new_ids, twin._new_positions = [], {}
        return twin

    def targets(self, sources: list[str], most: int) -> list[Positions]:
        """Whom each source trusts or follows: the latest ties, then those to the newest users."""
        found, recent = (
            self.ties.targets(self.positions(sources), most),
            self._recent.targets(sources, most),
        )
        admitted = self._admit([target for source in sources for target in recent.get(source, ())])
        for at, source in enumerate(sources):
            if source in recent:
                new, admitted = np.split(admitted, [len(recent[source])])
                both = np.append(new, found[at][::-1])
                found[at] = both[np.sort(np.unique(both, True)[1])[:most]]
        return found

    def activity(self, users: Positions) -> NDArray[np.float64]:
        known = users < len(self._activity)
        found = np.full(len(users), LEAST_ACTIVITY)
        found[known] = self._activity[users[known]]
        return found

    def positions(self, users: list[str]) -> Positions:
        """Two ids with one hash could only hide a candidate, since the engine checks each."""
        hashes = hashed(pl.Series(users, dtype=pl.String))
        at = self._hashes.searchsorted(hashes)
        known = at < self._hashes.searchsorted(hashes, "right")
        positions = np.array([self._new_positions.get(user, ABSENT) for user in users], np.uint32)
        positions[known] = self._by_hash[at[known]]
        return positions

    def ids(self, users: Positions) -> list[str]:
        first_new = len(self._ids)
        old = iter(self._ids.gather(users[users < first_new]).to_list())
        return [
            next(old) if user < first_new else self._new_ids[user - first_new]
            for user in users.tolist()
        ]

    def _admit(self, users: list[str]) -> Positions:
        """The positions of these users, who get one if they have none."""
        positions = self.positions(users)
        for at in np.flatnonzero(positions == ABSENT).tolist():
            if users[at] not in self._new_positions:
                self._new_positions[users[at]] = len(self._ids) + len(self._new_ids)
                self._new_ids.append(users[at])
            positions[at] = self._new_positions[users[at]]
        return positions


def _activity(users: int, src: Positions, dst: Positions) -> tuple[NDArray[np.float64], Positions]:
    """How active each user has been of late, and the most active of those whom anyone trusts.

    Links carry no time, but users are in order of arrival, and a tie with a new user is new.
    """
    newness = np.exp(np.arange(-users, 0) / (NEWNESS * max(users, 1)))
    received = np.bincount(dst, newness[src], users)
    activity = LEAST_ACTIVITY + received + np.bincount(src, newness[dst], users)
    liked = np.flatnonzero(received)
    return activity, liked[np.argsort(-activity[liked], stable=True)[:POPULAR]].astype(np.uint32)
