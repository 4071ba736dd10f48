"""Who trusts or follows whom, by source, which the engine's table of pairs cannot tell."""

import secrets

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.engine.view import GraphView
from trustream.suggest.pairs import Pairs, Positions
from trustream_core.kinds import Kind, Relation

TIE = int(Relation.TRUST | Relation.FOLLOW)
MAX_TIES = 1000
"""How many of a user's ties a suggestion starts from."""
POPULAR = 1000
NEWNESS = 0.03
"""A user counts e times less towards activity once this share of all users is newer."""
LEAST_ACTIVITY = 0.05
NOBODY = 2**31
"""The position of a user who is not in the index."""
MAX_PIECES = 64
HASH_SEED = secrets.randbits(64)


class Index:
    """A view of the graph, and the ties made since. Users are their positions in it.

    Nothing is ever taken out, so what it holds may no longer stand. One thread may `note` while
    another reads.
    """

    def __init__(self, view: GraphView) -> None:
        self._ids = view.users["user"]
        hashes = self._ids.hash(HASH_SEED).to_numpy()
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
        self._new_ties = pl.DataFrame(schema={"src": pl.String, "dst": pl.String})
        self._new_ids: list[str] = []
        self._new_positions: dict[str, int] = {}

    def is_outgrown(self, more: int) -> bool:
        """Whether `more` events would make its picture of who is active too old."""
        return 8 * (self.changes + more) > self.size

    def note(self, batch: pl.DataFrame) -> None:
        """Take in events that the engine has applied. The work is left to whoever asks."""
        kinds = batch["kind"].to_numpy()
        self.changes += int(np.count_nonzero(kinds != Kind.QUERY))
        made = np.flatnonzero((kinds == Kind.TRUST) | (kinds == Kind.FOLLOW))
        ties = self._new_ties.vstack(batch["src", "dst"][made])
        self._new_ties = ties.rechunk() if ties.n_chunks() > MAX_PIECES else ties

    def targets(self, sources: list[str], most: int) -> list[Positions]:
        """Whom each source trusts or follows: the latest ties, then those to the newest users."""
        found = self.ties.targets(self.positions(sources), most)
        if self._new_ties.is_empty():
            return found
        theirs = self._new_ties.lazy().filter(pl.col("src").is_in(sources))
        latest = pl.col("dst").reverse().unique(maintain_order=True).head(most)
        new = theirs.group_by("src").agg(latest).sort("src").collect()
        targets = self._admit([target for some in new["dst"].to_list() for target in some])
        ends, places = (
            new["dst"].list.len().cum_sum().to_list(),
            {user: at for at, user in enumerate(sources)},
        )
        for source, some in zip(new["src"], np.split(targets, ends), strict=False):
            both = np.append(some, found[places[source]][::-1])
            found[places[source]] = both[np.sort(np.unique(both, True)[1])[:most]]
        return found

    def activity(self, users: Positions) -> NDArray[np.float64]:
        known = users < len(self._activity)
        found = np.full(len(users), LEAST_ACTIVITY)
        found[known] = self._activity[users[known]]
        return found

    def positions(self, users: list[str]) -> Positions:
        """Two ids with one hash could only hide a candidate, since the engine checks each."""
        hashes = pl.Series(users, dtype=pl.String).hash(HASH_SEED).to_numpy()
        at = self._hashes.searchsorted(hashes)
        known = at < self._hashes.searchsorted(hashes, "right")
        positions = np.array([self._new_positions.get(user, NOBODY) for user in users], np.uint32)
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
        for at in np.flatnonzero(positions == NOBODY).tolist():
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
