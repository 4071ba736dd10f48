"""A set of ordered pairs that can also list the pairs of one source.

The ties made since an index was built. Adding some costs no Python for each.

Who trusts or follows whom, by source, which the engine's table of pairs cannot tell.
"""

import copy
import secrets
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from trustream.engine.state import GraphView
from trustream.threads import require_pools
from trustream_core.graph.kinds import Kind, Relation

Positions = NDArray[np.uint32]


class PairSet:
    """One sorted array of 64-bit keys, each with its source in the upper half.

    >>> pairs = PairSet([0, 1, 0, 0], [3, 0, 1, 2])
    >>> pairs.holds([0, 2], 1).tolist(), [each.tolist() for each in pairs.targets([0, 2], most=2)]
    ([True, False], [[2, 3], []])
    """

    def __init__(self, src: ArrayLike, dst: ArrayLike) -> None:
        self._keys = np.sort(_keys(src, dst))

    def holds(self, src: ArrayLike, dst: ArrayLike) -> NDArray[np.bool_]:
        keys = _keys(src, dst)
        return self._keys.searchsorted(keys) < self._keys.searchsorted(keys, "right")

    def count(self, sources: ArrayLike) -> NDArray[np.intp]:
        starts, ends = self._spans(sources)
        return ends - starts

    def targets(self, sources: ArrayLike, most: int) -> list[Positions]:
        """The highest targets of each source."""
        starts, ends = self._spans(sources)
        spans = zip(np.maximum(starts, ends - most).tolist(), ends.tolist(), strict=True)
        return [self._keys[start:end].astype(np.uint32) for start, end in spans]

    def _spans(self, sources: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        first = _keys(sources, 0)
        return self._keys.searchsorted(first), self._keys.searchsorted(first + (1 << 32))


def _keys(src: ArrayLike, dst: ArrayLike) -> NDArray[np.uint64]:
    return np.asarray(src, np.uint64) << np.uint64(32) | np.asarray(dst, np.uint64)


HASH_SEED = secrets.randbits(64)
RUN = 1 << 17
"""So many are sorted together. Until then, each search reads them all."""
MAX_PIECES = 64
NO_TIES = pl.DataFrame(schema={"src": pl.String, "dst": pl.String})


class Run(NamedTuple):
    """Ties by a hash of their source, and then in the order in which they were made."""

    hashes: NDArray[np.uint64]
    ties: pl.DataFrame

    def of(self, sources: NDArray[np.uint64]) -> pl.DataFrame:
        starts = self.hashes.searchsorted(sources)
        counts = self.hashes.searchsorted(sources, "right") - starts
        return self.ties[
            np.arange(counts.sum()) + (starts - counts.cumsum() + counts).repeat(counts)
        ]


class Recent(NamedTuple):
    runs: tuple[Run, ...] = ()
    newest: pl.DataFrame = NO_TIES

    def plus(self, ties: pl.DataFrame) -> Self:
        newest = self.newest.vstack(ties)
        if len(newest) < RUN:
            return self._replace(
                newest=newest.rechunk() if newest.n_chunks() > MAX_PIECES else newest
            )
        sources = hashed(newest["src"])
        order = sources.argsort(stable=True)
        return type(self)((*self.runs, Run(sources[order], newest[order])))

    def targets(self, sources: list[str], most: int) -> dict[str, list[str]]:
        """Of those sources who have any, latest first."""
        if not self.runs and self.newest.is_empty():
            return {}
        require_pools("polars")
        hashes = hashed(pl.Series(sources, dtype=pl.String))
        ties = pl.concat([*(run.of(hashes) for run in self.runs), self.newest]).lazy()
        latest = pl.col("dst").reverse().unique(maintain_order=True).head(most)
        theirs = ties.filter(pl.col("src").is_in(sources)).group_by("src").agg(latest)
        return dict(theirs.collect().iter_rows())


def hashed(ids: pl.Series) -> NDArray[np.uint64]:
    """They hold only within this process."""
    return ids.hash(HASH_SEED).to_numpy()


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
        self.others = PairSet(src[is_other], dst[is_other])
        """Distrust, support and forwards, where there is no tie."""
        src, dst = src[is_tie], dst[is_tie]
        self.ties = PairSet(src, dst)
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
