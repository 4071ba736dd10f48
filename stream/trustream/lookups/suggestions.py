"""Suggestions, ranked by how likely a link is, times the odds that it would be trust.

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
from trustream.lookups.ties import Positions, TieIndex, is_tie
from trustream.records import Trust

DEFAULT_LIMIT = 10
MAX_LIMIT = 100
MAX_TIES = 1000
"""How many of a user's ties a suggestion starts from."""
MAX_PATHS = 50_000
SHORTLIST = 200
"""How many candidates the sign model is asked about."""
RECIPROCITY = 20
MAX_P_TRUST = 1 - 1e-6


class Suggestion(msgspec.Struct, frozen=True):
    """Someone whom a user may trust. `mutuals` of those they trust or follow already do so."""

    user: str
    p_trust: float
    mutuals: int


class EngineQueries(Protocol):
    """What a search asks of an `Engine`, or of a server's `DoubleBuffer`."""

    keeps_links: bool

    def predict_pairs(self, src: list[str], dst: list[str]) -> list[Trust]: ...
    def relations_between(self, src: list[str], dst: list[str]) -> NDArray[np.uint32]: ...
    def knows(self, users: list[str]) -> NDArray[np.bool_]: ...


def suggest(
    index: TieIndex, engine: EngineQueries, user: str, limit: int = DEFAULT_LIMIT
) -> list[Suggestion]:
    """Return the best users two steps away or, if there are none, the best popular users."""
    if not isinstance(limit, int | np.integer):
        raise wrong_type("limit", "an integer", limit)
    if not 1 <= limit <= MAX_LIMIT:
        raise UsageError(f"limit must be from 1 to {MAX_LIMIT}")
    if not engine.keeps_links:
        raise UsageError(
            "suggestions need links, and a model learned with both --preset paper and"
            " --no-profiles keeps none"
        )
    search = _Search(index.for_one_search(), engine, user)
    return list(islice(search.two_steps_away(), limit)) or list(islice(search.popular(), limit))


class _Search:
    def __init__(self, index: TieIndex, engine: EngineQueries, user: str) -> None:
        self._index, self._engine, self._user = index, engine, user

    def two_steps_away(self) -> Iterator[Suggestion]:
        index = self._index
        (near,) = index.targets([self._user], MAX_TIES)
        names = np.array(index.ids(near), object)
        stands = is_tie(self._engine.relations_between([self._user] * len(near), names.tolist()))
        near, names = near[stands], names[stands]
        if not len(near):
            return
        onwards = index.targets(names.tolist(), MAX_PATHS // len(near))
        counts = list(map(len, onwards))
        ends, via = np.concatenate(onwards), np.arange(len(near)).repeat(counts)
        weights = (1 + np.maximum(index.ties.count(near), counts)) ** -0.5
        candidates, which = np.unique(ends, return_inverse=True)
        closeness = np.bincount(which, weights[via])
        for candidate, answer in self._ranked(candidates, closeness):
            mutuals = names[via[ends == candidate]].tolist()
            if count := is_tie(
                self._engine.relations_between(mutuals, [answer.dst] * len(mutuals))
            ).sum():
                yield Suggestion(answer.dst, answer.p_trust, int(count))

    def popular(self) -> Iterator[Suggestion]:
        popular = self._index.popular
        for _, answer in self._ranked(popular, np.ones(len(popular))):
            if self._engine.knows([answer.dst])[0]:
                yield Suggestion(answer.dst, answer.p_trust, 0)

    def _ranked(
        self, candidates: Positions, closeness: NDArray[Any]
    ) -> Iterator[tuple[int, Trust]]:
        """Yield the shortlisted candidates to whom the user has no link, best first."""
        index, engine, me = self._index, self._engine, self._index.positions([self._user]).item()
        link_score = closeness * index.activity(candidates)
        estimate = link_score * np.where(index.ties.holds(candidates, me), RECIPROCITY, 1)
        # Those whom the index takes to be linked go last, and not out: the link may be gone.
        estimate[index.ties.holds(me, candidates) | index.others.holds(me, candidates)] = 0
        best = np.argsort(-estimate, stable=True)[:SHORTLIST]
        best = best[candidates[best] != me]

        names, user = index.ids(candidates[best]), [self._user] * len(best)
        answers = engine.predict_pairs(user, names)
        p_trust = np.array([answer.p_trust for answer in answers]).clip(max=MAX_P_TRUST)
        reciprocity = np.where(is_tie(engine.relations_between(names, user)), RECIPROCITY, 1)
        score = link_score[best] * reciprocity * p_trust / (1 - p_trust)
        is_unlinked = engine.relations_between(user, names) == 0
        for at in np.argsort(-score, stable=True):
            if is_unlinked[at]:
                yield candidates[best[at]], answers[at]
