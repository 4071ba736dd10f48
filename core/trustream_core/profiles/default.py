"""The default model: GCN-IA and simpler evidence, weighed on users whose labels were hidden."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from trustream_core.profiles import blend, decide
from trustream_core.profiles.blend import Cases
from trustream_core.profiles.community import FOLDS, Community, Fit, Ranking, Weights
from trustream_core.profiles.config import ProfileConfig
from trustream_core.profiles.embed import embed
from trustream_core.profiles.memory import Memory
from trustream_core.profiles.panel import Panel, Parts
from trustream_core.profiles.scene import scene_of

ENOUGH_USERS, ENOUGH_CELLS = 4_000, 250_000
"""The blend is small. Once it has either to learn from, further folds only cost time."""
MOST_CELLS = 2_000_000


class Fold(NamedTuple):
    name: str
    shown: Community
    scored: np.ndarray
    """Labelled users, whose labels are not in `shown`."""


# BLAS threads spin between calls, and starve the sparse products and JAX that run in between.
@threadpool_limits.wrap(limits=1, user_api="blas")  # type: ignore[untyped-decorator]
def fit(
    community: Community, config: ProfileConfig, past: Weights, parts: Parts | None = None
) -> Fit:
    scene, prior = scene_of(community), community.prior
    memory = Memory(past, community, scene.features)
    panel_of = partial(Panel, scene, config.embedding_size, memory, parts or Parts())

    def ranked(weights: Weights | None, runs: Iterable[Cases], users: int) -> Ranking:
        scores = map(partial(blend.probabilities, weights), runs)
        return decide.rank(scores, users, config.top_scores, community.exclusive)

    weights, tally, validated = None, np.zeros((community.label_count, 3), int), 0
    threshold = np.inf if community.exclusive else 0.5
    if folds := list(_folds(community)):
        cases = _out_of_fold(folds, panel_of, prior)
        truth = community.labels[np.concatenate([fold.scored for fold in folds])]
        weights, validated = blend.fit(cases, truth.toarray() > 0, memory), truth.shape[0]
        ranking = ranked(weights, [cases], validated)
        if not community.exclusive:
            threshold = decide.tuned_threshold(ranking, truth, *past.get("threshold", ()))
            memory.weights["threshold"] = np.array([threshold])
        tally = decide.tally(decide.above(ranking, threshold), truth)

    panel = panel_of(community, "all")
    ranking = ranked(weights, panel.cases(slice(None), prior), community.user_count)
    ranking = decide.above(ranking, threshold)
    embeddings = embed(panel.gcn.hidden, community, ranking, panel.associates)
    return Fit(ranking, *embeddings, tally, validated, memory.weights)


def _folds(community: Community) -> Iterator[Fold]:
    labels, count = community.label_count, 0
    for index in range(FOLDS):
        hidden = community.fold(index)
        if 0 < len(hidden) < len(community.labelled):
            scored = community.shuffled(hidden)[: max(MOST_CELLS // labels, 1)]
            yield Fold(f"fold{index}", community.hiding(hidden), scored)
            count += len(scored)
        if count >= ENOUGH_USERS or count * labels >= ENOUGH_CELLS:
            return


def _out_of_fold(
    folds: list[Fold], panel_of: Callable[[Community, str], Panel], prior: np.ndarray
) -> Cases:
    """One table of the opinions on every fold's users, each from a panel that never saw them."""
    grid = [list(panel_of(fold.shown, fold.name).cases(fold.scored, prior)) for fold in folds]
    return Cases(
        opinions=[
            np.block([[run.opinions[index] for run in runs] for runs in grid])
            for index in range(len(grid[0][0].opinions))
        ],
        support=np.vstack([runs[0].support for runs in grid]),
        prior=prior,
    )
