"""The paper's model, GCN-IA: Z = softmax(Â relu(Â X W0) W1), trained by cross-entropy.

Â is the normalised adjacency of one graph that holds both users and labels.
"""

from collections.abc import Callable
from itertools import repeat
from typing import NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, Float, Float32
from scipy import sparse
from scipy.sparse import csr_array
from scipy.special import softmax

from trustream_core.profiles import decide, features, training
from trustream_core.profiles.config import ProfileConfig
from trustream_core.profiles.data import Fit, LabelledGraph, Ranking, Weights
from trustream_core.profiles.features import Features
from trustream_core.profiles.matrices import (
    association_matrix,
    blocks,
    normalised,
    row_normalised,
    unit_rows,
    with_self_loops,
)
from trustream_core.profiles.training import Parameters, Schedule, WarmStart
from trustream_core.runtime.sparse import SparseMatrix, product, sparse_matrix

SCHEDULE = Schedule(steps=200, rate=0.02)
DECAY = 1e-5
FEWEST_VALIDATED = 20


class PaperBatch(NamedTuple):
    smoothed: Float[Array, "nodes features"]
    """Â X, which no step changes."""
    readout: SparseMatrix
    """The labelled users' rows of Â: no other row of Z is in the loss."""
    targets: Float[Array, "labelled labels"]


def fit(graph: LabelledGraph, config: ProfileConfig, past: Weights) -> Fit:
    """Train GCN-IA, starting from the `past` weights, and profile every user."""
    inputs = features.node_features(graph)
    links = with_similarity(graph.links, inputs)

    def adjacency(shown: LabelledGraph) -> csr_array:
        associations = association_matrix(shown.labels, shown.label_sets)
        return joint_adjacency(links, shown.labels, associations)

    return fit_gcn(graph, inputs, adjacency, config, past)


def fit_gcn(
    graph: LabelledGraph,
    inputs: Features,
    adjacency: Callable[[LabelledGraph], csr_array],
    config: ProfileConfig,
    past: Weights,
) -> Fit:
    """Train and run a two-layer GCN. `adjacency` gives Â, with and without the held-out labels."""
    users, warm_start = graph.user_count, WarmStart(past, graph, [inputs])
    held, tally = _held_out(graph), np.zeros((graph.label_count, 3), int)
    shown = graph.hiding(held)
    weights = initial_weights(inputs.shape[1], config.embedding_size, graph.label_count)
    if graph.label_count:
        batches = repeat(batch_of(adjacency(shown), inputs, shown))
        weights = warm_start.train("paper", loss, weights, batches, SCHEDULE)
        del batches  # it is as large as the graph
    if len(held):
        ranking = _ranked(convolved(adjacency(shown), inputs, weights)[held], weights, config)
        tally = decide.tally(ranking, graph.labels[held])

    hidden = convolved(adjacency(graph), inputs, weights)
    ranking, embeddings = _ranked(hidden[:users], weights, config), unit_rows(hidden)
    of_users, of_labels = embeddings[:users], embeddings[users:].copy()
    return Fit(ranking, of_users, of_labels, tally, len(held), warm_start.weights)


def joint_adjacency(links: csr_array, labels: csr_array, associations: csr_array) -> csr_array:
    """Return Â of the users and then the labels."""
    edges = sparse.block_array([[links, labels], [labels.T.tocsr(), associations]], format="csr")
    return normalised(with_self_loops(edges))


def with_similarity(links: csr_array, features: Float32[np.ndarray, "nodes width"]) -> csr_array:
    """Weigh each link by Sim(i, j) = (1 + cos(x_i, x_j)) / 2. Features are unit or zero rows."""
    sources = np.repeat(np.arange(links.shape[0], dtype=np.int32), np.diff(links.indptr))
    data = links.data.copy()
    for part in blocks(links.nnz, 8 * features.shape[1]):
        cosine = np.einsum("ij,ij->i", features[sources[part]], features[links.indices[part]])
        data[part] *= np.maximum(1 + cosine, 0) / 2
    return csr_array((data, links.indices, links.indptr), shape=links.shape)


def loss(weights: Parameters, batch: PaperBatch) -> Float[Array, ""]:
    hidden, output = jax.nn.relu(batch.smoothed @ weights["first"]), weights["label_out"].T
    # The same product either way. The sparse step is the costly one, so it gets the narrower side.
    if output.shape[1] < output.shape[0]:
        logits = product(batch.readout, hidden @ output)
    else:
        logits = product(batch.readout, hidden) @ output
    errors = optax.softmax_cross_entropy(logits, batch.targets)
    return errors.mean() + DECAY * training.l2_penalty(weights)


def convolved(adjacency: csr_array, inputs: Features, weights: Weights) -> Features:
    """Return Â relu(Â X W0), of every node."""
    return adjacency @ np.maximum(adjacency @ (inputs @ weights["first"]), 0)


def batch_of(adjacency: csr_array, inputs: Features, graph: LabelledGraph) -> PaperBatch:
    labelled = graph.labelled
    targets = row_normalised(graph.labels[labelled]).toarray()
    return jax.device_put(
        PaperBatch(adjacency @ inputs, sparse_matrix(adjacency[labelled]), targets)
    )


def initial_weights(inputs: int, hidden: int, labels: int) -> Weights:
    return training.random_weights(first=(0.3, (inputs, hidden)), label_out=(0.1, (labels, hidden)))


def _held_out(graph: LabelledGraph) -> np.ndarray:
    """Return a tenth of the labelled users, or none if that is too few to measure on."""
    held = graph.fold(0, of=10)
    return held if len(held) >= FEWEST_VALIDATED else held[:0]


def _ranked(hidden: Features, weights: Weights, config: ProfileConfig) -> Ranking:
    output = weights["label_out"]
    if not len(output):
        return decide.rank([], len(hidden), config.top_scores)
    parts = [
        decide.rank([softmax(part @ output.T, axis=1)], len(part), config.top_scores)
        for part in (hidden[rows] for rows in blocks(len(hidden), len(output)))
    ]
    return Ranking(*map(np.vstack, zip(*parts, strict=True)))
