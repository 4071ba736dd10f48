"""The ranking: how likely a link is, times the odds that it would be trust.

    score = closeness * activity * (20 if they already trust or follow the user) * p / (1 - p)

Closeness adds 1 / sqrt(1 + ties) over the mutuals, so that a choosy one counts for more.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from trustream.arguments import wrong_type
from trustream.errors import UsageError
from trustream.lookups.ties import MAX_TIES, TIE, Index, Positions
from trustream.records import Trust
from trustream_core.graph.kinds import Relation

DEFAULT_LIMIT = 10
MAX_LIMIT = 100
MAX_PATHS = 50_000
SHORTLIST = 200
"""How many candidates the sign model is asked about."""
RECIPROCITY = 20
SUREST = 1 - 1e-6


class Suggestion(msgspec.Struct, frozen=True):
    """Someone whom a user may trust. `mutuals` of those they trust or follow already do so."""

    user: str
    p_trust: float
    mutuals: int


class Facts(Protocol):
    """What an engine knows at this moment."""

    keeps_links: bool

    def ask(self, src: list[str], dst: list[str]) -> list[Trust]: ...
    def between(self, src: list[str], dst: list[str]) -> NDArray[np.uint32]: ...
    def knows(self, users: list[str]) -> NDArray[np.bool_]: ...


def suggest(index: Index, facts: Facts, user: str, limit: int = DEFAULT_LIMIT) -> list[Suggestion]:
    """The best users two steps away or, if there are none, the best of those who are in demand."""
    if not isinstance(limit, int | np.integer):
        raise wrong_type("limit", "an integer", limit)
    if not 1 <= limit <= MAX_LIMIT:
        raise UsageError(f"limit must be from 1 to {MAX_LIMIT}")
    if not facts.keeps_links:
        raise UsageError(
            "suggestions need links, and a model learned with both --preset paper and"
            " --no-profiles keeps none"
        )
    search = _Search(index.for_a_search(), facts, user)
    return list(islice(search.two_steps_away(), limit)) or list(islice(search.popular(), limit))


class _Search:
    def __init__(self, index: Index, facts: Facts, user: str) -> None:
        self._index, self._facts, self._user = index, facts, user

    def two_steps_away(self) -> Iterator[Suggestion]:
        index = self._index
        (near,) = index.targets([self._user], MAX_TIES)
        names = np.array(index.ids(near), object)
        stands = _is_tie(self._facts.between([self._user] * len(near), names.tolist()))
        near, names = near[stands], names[stands]
        if not len(near):
            return
        onwards = index.targets(names.tolist(), MAX_PATHS // len(near))
        counts = list(map(len, onwards))
        ends, by_way_of = np.concatenate(onwards), np.arange(len(near)).repeat(counts)
        weights = (1 + np.maximum(index.ties.count(near), counts)) ** -0.5
        candidates, which = np.unique(ends, return_inverse=True)
        closeness = np.bincount(which, weights[by_way_of])
        for candidate, answer in self._ranked(candidates, closeness):
            mutuals = names[by_way_of[ends == candidate]].tolist()
            if standing := _is_tie(self._facts.between(mutuals, [answer.dst] * len(mutuals))).sum():
                yield Suggestion(answer.dst, answer.p_trust, int(standing))

    def popular(self) -> Iterator[Suggestion]:
        popular = self._index.popular
        for _, answer in self._ranked(popular, np.ones(len(popular))):
            if self._facts.knows([answer.dst])[0]:
                yield Suggestion(answer.dst, answer.p_trust, 0)

    def _ranked(
        self, candidates: Positions, closeness: NDArray[Any]
    ) -> Iterator[tuple[int, Trust]]:
        """The most promising candidates to whom the user has no link, best first."""
        index, facts, me = self._index, self._facts, self._index.positions([self._user]).item()
        promise = closeness * index.activity(candidates)
        guess = promise * np.where(index.ties.holds(candidates, me), RECIPROCITY, 1)
        # Those whom the index takes to be linked go last, and not out: the link may be gone.
        guess[index.ties.holds(me, candidates) | index.others.holds(me, candidates)] = 0
        best = np.argsort(-guess, stable=True)[:SHORTLIST]
        best = best[candidates[best] != me]

        names, user = index.ids(candidates[best]), [self._user] * len(best)
        answers = facts.ask(user, names)
        p_trust = np.array([answer.p_trust for answer in answers]).clip(max=SUREST)
        returned = np.where(_is_tie(facts.between(names, user)), RECIPROCITY, 1)
        score = promise[best] * returned * p_trust / (1 - p_trust)
        is_free = facts.between(user, names) == 0
        for at in np.argsort(-score, stable=True):
            if is_free[at]:
                yield candidates[best[at]], answers[at]


def _is_tie(relations: NDArray[np.uint32]) -> NDArray[np.bool_]:
    """To follow someone whom one distrusts is no recommendation."""
    return (relations & TIE != 0) & (relations & int(Relation.DISTRUST) == 0)
