"""The default profile model: base learners, stacked on their out-of-fold scores."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from trustream_core.profiles import decide, matrices, stacking
from trustream_core.profiles.base_learners import BaseLearners
from trustream_core.profiles.config import ProfileConfig
from trustream_core.profiles.data import FOLDS, Fit, LabelledGraph, Ranking, Weights
from trustream_core.profiles.features import graph_operators
from trustream_core.profiles.matrices import blocks, row_normalised, unit_rows
from trustream_core.profiles.stacking import MetaFeatures
from trustream_core.profiles.training import WarmStart

ENOUGH_USERS, ENOUGH_CELLS = 4_000, 250_000
"""The stacking network is small. Once it has either to learn from, more folds only cost time."""
MOST_CELLS = 2_000_000
EMBEDDED_LABELS = 8
"""How many of an unlabelled user's best labels stand in for label edges."""
ASSOCIATION_WEIGHT = 0.25


class Fold(NamedTuple):
    name: str
    shown: LabelledGraph
    scored: np.ndarray
    """Labelled users, whose labels are not in `shown`."""


# BLAS threads spin between calls, and starve the sparse products and JAX that run in between.
@threadpool_limits.wrap(limits=1, user_api="blas")  # type: ignore[untyped-decorator]
def fit(
    graph: LabelledGraph,
    config: ProfileConfig,
    past: Weights,
    base_learners: Callable[..., BaseLearners] = BaseLearners,
) -> Fit:
    """Train the model, starting from the `past` weights, and profile every user."""
    operators, prior = graph_operators(graph), graph.prior
    warm_start = WarmStart(past, graph, operators.features)

    def fitted(shown: LabelledGraph, name: str) -> BaseLearners:
        pairs = matrices.normalised_associations(shown.labels, shown.label_sets)
        return base_learners(operators, shown, pairs, config.embedding_size, warm_start, name)

    def ranked(weights: Weights | None, by_block: Iterable[MetaFeatures], users: int) -> Ranking:
        scores = map(partial(stacking.probabilities, weights), by_block)
        return decide.rank(scores, users, config.top_scores, graph.exclusive)

    # The stacking network and the threshold learn from users whose own labels were hidden.
    weights, tally, validated = None, np.zeros((graph.label_count, 3), int), 0
    threshold = np.inf if graph.exclusive else 0.5
    if folds := list(_folds(graph)):
        meta = _out_of_fold(folds, fitted, prior)
        truth = graph.labels[np.concatenate([fold.scored for fold in folds])]
        weights, validated = stacking.fit(meta, truth.toarray() > 0, warm_start), truth.shape[0]
        ranking = ranked(weights, [meta], validated)
        if not graph.exclusive:
            threshold = decide.tuned_threshold(ranking, truth, *past.get("threshold", ()))
            warm_start.weights["threshold"] = np.array([threshold])
        tally = decide.tally(decide.above(ranking, threshold), truth)

    # The profiles come from base learners that see every label.
    learners = fitted(graph, "all")
    ranking = ranked(weights, learners.meta_features(slice(None), prior), graph.user_count)
    ranking = decide.above(ranking, threshold)
    embeddings = embed(learners.gcn.hidden, graph, ranking, learners.associations)
    return Fit(ranking, *embeddings, tally, validated, warm_start.weights)


def embed(
    hidden: Float32[np.ndarray, "users hidden"],
    graph: LabelledGraph,
    ranking: Ranking,
    associations: csr_array,
) -> tuple[Float32[np.ndarray, "users hidden"], Float32[np.ndarray, "labels hidden"]]:
    """Return unit embeddings of the users and the labels, in one space. Overwrites `hidden`.

    This is one more convolution, over the label edges alone. A label sums its users and associated
    labels. A user adds the labels that they gave, or else their best scored, which brings in
    what the other base learners know.
    """
    # After a relu, any two rows would have a high cosine.
    hidden -= hidden.sum(axis=0, dtype=np.float64) / (len(hidden) + 1)
    labels = unit_rows(graph.labels.T @ unit_rows(hidden))
    labels = unit_rows(labels + ASSOCIATION_WEIGHT * (associations @ labels))
    for rows in blocks(len(hidden), EMBEDDED_LABELS * hidden.shape[1]):
        given = graph.labels[rows]
        scores = ranking.scores[rows, :EMBEDDED_LABELS] * (given.sum(axis=1) == 0)[:, None]
        scores /= np.maximum(scores.sum(axis=1, keepdims=True), 1)
        hidden[rows] += row_normalised(given) @ labels
        best = ranking.labels[rows, :EMBEDDED_LABELS]
        hidden[rows] += np.einsum("ub,ubh->uh", scores, labels[best])
    return unit_rows(hidden), labels


def _folds(graph: LabelledGraph) -> Iterator[Fold]:
    """Yield folds until they hold enough users to train the stacking network."""
    labels, count = graph.label_count, 0
    for index in range(FOLDS):
        held_out = graph.fold(index)
        if 0 < len(held_out) < len(graph.labelled):
            scored = graph.shuffled(held_out)[: max(MOST_CELLS // labels, 1)]
            yield Fold(f"fold{index}", graph.hiding(held_out), scored)
            count += len(scored)
        if count >= ENOUGH_USERS or count * labels >= ENOUGH_CELLS:
            return


def _out_of_fold(
    folds: list[Fold], fitted: Callable[[LabelledGraph, str], BaseLearners], prior: np.ndarray
) -> MetaFeatures:
    """Return the meta-features of every fold's users, from learners that never saw their labels."""
    grid = [list(fitted(fold.shown, fold.name).meta_features(fold.scored, prior)) for fold in folds]
    return MetaFeatures(
        scores=[
            np.block([[block.scores[learner] for block in row] for row in grid])
            for learner in range(len(grid[0][0].scores))
        ],
        support=np.vstack([row[0].support for row in grid]),
        prior=prior,
    )
