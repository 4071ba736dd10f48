"""Every opinion that follows from the labels which one community shows.

The default model: GCN-IA and simpler evidence, weighed on users whose labels were hidden.

Users and labels as unit vectors in one space.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from trustream_core.profiles import decide, stacking
from trustream_core.profiles.base_learners import evidence_of
from trustream_core.profiles.config import ProfileConfig
from trustream_core.profiles.data import FOLDS, Fit, LabelledGraph, Ranking, Weights
from trustream_core.profiles.features import GraphOperators, operators_of
from trustream_core.profiles.gcn import convolve
from trustream_core.profiles.matrices import associates, blocks, row_normalised, unit_rows
from trustream_core.profiles.stacking import MetaFeatures
from trustream_core.profiles.training import WarmStart

NARROWEST_RUN = 4
RUN_CELLS = 1 << 21


class Parts(NamedTuple):
    """What an ablation can take away."""

    gcn: bool = True
    associations: bool = True
    evidence: bool = True


class BaseLearners:
    """Making one trains a GCN, which `memory` knows by `name`."""

    def __init__(
        self,
        scene: GraphOperators,
        size: int,
        memory: WarmStart,
        parts: Parts,
        shown: LabelledGraph,
        name: str,
    ) -> None:
        self._scene, self._shown, self._parts = scene, shown, parts
        self.associates = associates(shown.labels, shown.label_sets) * parts.associations
        self.gcn = convolve(scene, shown, self.associates, size, memory, name)

    def cases(self, users: np.ndarray | slice, prior: np.ndarray) -> Iterator[MetaFeatures]:
        """The opinions on these users, a run of labels at a time, so that memory stays bounded."""
        shown = self._shown
        if not shown.label_count:
            return
        evidence = evidence_of(self._scene, shown, self.associates)

        def opinions(labels: slice) -> Iterator[np.ndarray]:
            if self._parts.evidence:
                yield from evidence.opinions(labels)
            if self._parts.gcn:
                yield self.gcn.probabilities(labels) - shown.prior[labels]

        for run in blocks(shown.label_count, 1, max(RUN_CELLS // shown.user_count, NARROWEST_RUN)):
            yield MetaFeatures(
                [opinion[users] for opinion in opinions(run)], evidence.support[users], prior[run]
            )


ENOUGH_USERS, ENOUGH_CELLS = 4_000, 250_000
"""The blend is small. Once it has either to learn from, further folds only cost time."""
MOST_CELLS = 2_000_000


class Fold(NamedTuple):
    name: str
    shown: LabelledGraph
    scored: np.ndarray
    """Labelled users, whose labels are not in `shown`."""


# BLAS threads spin between calls, and starve the sparse products and JAX that run in between.
@threadpool_limits.wrap(limits=1, user_api="blas")  # type: ignore[untyped-decorator]
def fit(
    community: LabelledGraph, config: ProfileConfig, past: Weights, parts: Parts | None = None
) -> Fit:
    scene, prior = operators_of(community), community.prior
    memory = WarmStart(past, community, scene.features)
    panel_of = partial(BaseLearners, scene, config.embedding_size, memory, parts or Parts())

    def ranked(weights: Weights | None, runs: Iterable[MetaFeatures], users: int) -> Ranking:
        scores = map(partial(stacking.probabilities, weights), runs)
        return decide.rank(scores, users, config.top_scores, community.exclusive)

    weights, tally, validated = None, np.zeros((community.label_count, 3), int), 0
    threshold = np.inf if community.exclusive else 0.5
    if folds := list(_folds(community)):
        cases = _out_of_fold(folds, panel_of, prior)
        truth = community.labels[np.concatenate([fold.scored for fold in folds])]
        weights, validated = stacking.fit(cases, truth.toarray() > 0, memory), truth.shape[0]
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


def _folds(community: LabelledGraph) -> Iterator[Fold]:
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
    folds: list[Fold], panel_of: Callable[[LabelledGraph, str], BaseLearners], prior: np.ndarray
) -> MetaFeatures:
    """One table of the opinions on every fold's users, each from a panel that never saw them."""
    grid = [list(panel_of(fold.shown, fold.name).cases(fold.scored, prior)) for fold in folds]
    return MetaFeatures(
        opinions=[
            np.block([[run.opinions[index] for run in runs] for runs in grid])
            for index in range(len(grid[0][0].opinions))
        ],
        support=np.vstack([runs[0].support for runs in grid]),
        prior=prior,
    )


WIRED = 8
"""How many of an unlabelled user's best labels stand in for label edges."""
ASSOCIATE_WEIGHT = 0.25


def embed(
    hidden: Float32[np.ndarray, "users hidden"],
    community: LabelledGraph,
    ranking: Ranking,
    associates: csr_array,
) -> tuple[Float32[np.ndarray, "users hidden"], Float32[np.ndarray, "labels hidden"]]:
    """One last convolution, over the label edges alone. It overwrites `hidden`.

    A label gathers its users and its associates. A user gathers their labels: those they gave,
    or else their best scored, which brings in what the blend knew and the GCN did not.
    """
    # After a relu, any two rows would have a high cosine.
    hidden -= hidden.sum(axis=0, dtype=np.float64) / (len(hidden) + 1)
    labels = unit_rows(community.labels.T @ unit_rows(hidden))
    labels = unit_rows(labels + ASSOCIATE_WEIGHT * (associates @ labels))
    for rows in blocks(len(hidden), WIRED * hidden.shape[1]):
        given = community.labels[rows]
        scores = ranking.scores[rows, :WIRED] * (given.sum(axis=1) == 0)[:, None]
        scores /= np.maximum(scores.sum(axis=1, keepdims=True), 1)
        hidden[rows] += row_normalised(given) @ labels
        hidden[rows] += np.einsum("ub,ubh->uh", scores, labels[ranking.labels[rows, :WIRED]])
    return unit_rows(hidden), labels
