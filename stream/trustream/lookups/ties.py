"""What a tie is, and an index of ties by source, which the engine's table of pairs cannot list."""

import copy
import secrets
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray

from trustream.engine.state import GraphView
from trustream.threads import require_pools
from trustream_core.graph.kinds import EFFECTS, Kind, Relation

Positions = NDArray[np.uint32]

TIE_RELATIONS = int(Relation.TRUST | Relation.FOLLOW)
MAKES_TIE = np.array([bool(effect.sets & TIE_RELATIONS) for effect in EFFECTS])
"""By the number of an event's kind."""
POPULAR = 1000
NEWNESS = 0.03
"""A user counts e times less towards activity once this share of all users is newer."""
LEAST_ACTIVITY = 0.05
ABSENT = 2**31
"""The position of a user who is not in the index."""
HASH_SEED = secrets.randbits(64)
SORT_ROWS = 1 << 17
"""New ties are sorted once there are so many. Until then, each search reads them all."""
MAX_CHUNKS = 64
NO_TIES = pl.DataFrame(schema={"src": pl.String, "dst": pl.String})


def is_tie(relations: NDArray[Any]) -> NDArray[np.bool_]:
    """Return where these `Relation` bits hold a trust or a follow, and no distrust."""
    return _may_be_tie(relations) & (relations & int(Relation.DISTRUST) == 0)


def _may_be_tie(relations: NDArray[Any]) -> NDArray[np.bool_]:
    """Return what the index keeps: a distrusted follow too, which a retract makes a tie."""
    return relations & TIE_RELATIONS != 0


class TieIndex:
    """The ties in a view of the graph, and those made since. Users are their positions in the view.

    Nothing is removed, so a tie may no longer stand. One thread may add events while others search.
    """

    def __init__(self, view: GraphView) -> None:
        self._ids = view.users["user"]
        hashes = _hashed(self._ids)
        self._by_hash = hashes.argsort().astype(np.uint32)
        self._hashes = hashes[self._by_hash]

        src, dst, bits = view.pairs.ravel(), view.pairs[:, ::-1].ravel(), view.relations.ravel()
        tied = _may_be_tie(bits)
        is_other = (bits != 0) & ~tied
        self.others = PairSet(src[is_other], dst[is_other])
        """Distrust, support and forwards, where there is no tie."""
        src, dst = src[tied], dst[tied]
        self.ties = PairSet(src, dst)
        self._activity, self.popular = _activity(len(self._ids), src, dst)

        self.size = len(view.pairs)
        self.changes = 0
        """Events since the view was taken."""
        self._recent = RecentTies()
        self._new_ids: list[str] = []
        self._new_positions: dict[str, int] = {}

    def is_outgrown(self, more: int) -> bool:
        """Return whether `more` events would make `activity` and `popular` too old."""
        return 8 * (self.changes + more) > self.size

    def add_events(self, batch: pl.DataFrame) -> None:
        """Add the ties made by a batch that the engine applies."""
        kinds = batch["kind"].to_numpy()
        self.changes += int(np.count_nonzero(kinds != Kind.QUERY))
        made = np.flatnonzero(MAKES_TIE.take(kinds))
        self._recent = self._recent.plus(batch["src", "dst"][made])

    def for_one_search(self) -> Self:
        """Return a copy that numbers new users by itself, so no answer depends on earlier ones."""
        own = copy.copy(self)
        own._new_ids, own._new_positions = [], {}
        return own

    def targets(self, sources: list[str], most: int) -> list[Positions]:
        """Return whom each source is tied to: the latest ties, then those to the newest users."""
        found = self.ties.targets(self.positions(sources), most)
        recent = self._recent.targets(sources, most)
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
        """Return each user's position, or `ABSENT`."""
        # Two ids with one hash could only hide a candidate, since the engine checks each.
        hashes = _hashed(pl.Series(users, dtype=pl.String))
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
        """Return the positions of these users, and give one to each who has none."""
        positions = self.positions(users)
        for at in np.flatnonzero(positions == ABSENT).tolist():
            if users[at] not in self._new_positions:
                self._new_positions[users[at]] = len(self._ids) + len(self._new_ids)
                self._new_ids.append(users[at])
            positions[at] = self._new_positions[users[at]]
        return positions


class PairSet:
    """A set of ordered pairs, as sorted 64-bit keys with the source in the upper half.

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
        """Return the `most` highest targets of each source."""
        starts, ends = self._spans(sources)
        spans = zip(np.maximum(starts, ends - most).tolist(), ends.tolist(), strict=True)
        return [self._keys[start:end].astype(np.uint32) for start, end in spans]

    def _spans(self, sources: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        first = _keys(sources, 0)
        return self._keys.searchsorted(first), self._keys.searchsorted(first + (1 << 32))


class SortedTies(NamedTuple):
    """Ties sorted by a hash of their source, and then in the order in which they were made."""

    hashes: NDArray[np.uint64]
    ties: pl.DataFrame

    def of(self, sources: NDArray[np.uint64]) -> pl.DataFrame:
        starts = self.hashes.searchsorted(sources)
        counts = self.hashes.searchsorted(sources, "right") - starts
        offsets = (starts - counts.cumsum() + counts).repeat(counts)
        return self.ties[offsets + np.arange(len(offsets))]


class RecentTies(NamedTuple):
    """The ties made since an index was built. Adding a batch runs no Python for each tie."""

    runs: tuple[SortedTies, ...] = ()
    newest: pl.DataFrame = NO_TIES

    def plus(self, ties: pl.DataFrame) -> Self:
        newest = self.newest.vstack(ties)
        if len(newest) < SORT_ROWS:
            is_fragmented = newest.n_chunks() > MAX_CHUNKS
            return self._replace(newest=newest.rechunk() if is_fragmented else newest)
        sources = _hashed(newest["src"])
        order = sources.argsort(stable=True)
        return type(self)((*self.runs, SortedTies(sources[order], newest[order])))

    def targets(self, sources: list[str], most: int) -> dict[str, list[str]]:
        """Return the targets of each source that has any, latest first."""
        if not self.runs and self.newest.is_empty():
            return {}
        require_pools("polars")
        hashes = _hashed(pl.Series(sources, dtype=pl.String))
        ties = pl.concat([*(run.of(hashes) for run in self.runs), self.newest]).lazy()
        latest = pl.col("dst").reverse().unique(maintain_order=True).head(most)
        theirs = ties.filter(pl.col("src").is_in(sources)).group_by("src").agg(latest)
        return dict(theirs.collect().iter_rows())


def _keys(src: ArrayLike, dst: ArrayLike) -> NDArray[np.uint64]:
    return np.asarray(src, np.uint64) << np.uint64(32) | np.asarray(dst, np.uint64)


def _hashed(ids: pl.Series) -> NDArray[np.uint64]:
    """Return hashes of ids, which are valid only within this process."""
    return ids.hash(HASH_SEED).to_numpy()


def _activity(users: int, src: Positions, dst: Positions) -> tuple[NDArray[np.float64], Positions]:
    """Return each user's recent activity, and the most active of those whom anyone is tied to.

    Links carry no time, but users are in order of arrival, and a tie with a new user is new.
    """
    newness = np.exp(np.arange(-users, 0) / (NEWNESS * max(users, 1)))
    received = np.bincount(dst, newness[src], users)
    activity = LEAST_ACTIVITY + received + np.bincount(src, newness[dst], users)
    liked = np.flatnonzero(received)
    return activity, liked[np.argsort(-activity[liked], stable=True)[:POPULAR]].astype(np.uint32)
