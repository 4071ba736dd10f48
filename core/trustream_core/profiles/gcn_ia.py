"""The one graph of users and labels that the published model convolves over.

GCN-IA as published: Z = softmax(Â relu(Â X W0) W1), trained by cross-entropy.
"""

from itertools import repeat
from typing import NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, Float, Float32
from scipy import sparse
from scipy.sparse import csr_array
from scipy.special import softmax

from trustream_core.profiles import decide, features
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
from trustream_core.profiles.training import (
    Parameters,
    Schedule,
    WarmStart,
    random_weights,
    squared_size,
)
from trustream_core.runtime.sparse import SparseMatrix, product, sparse_matrix


def with_similarity(links: csr_array, features: Float32[np.ndarray, "nodes width"]) -> csr_array:
    """Weigh each link by Sim(i, j) = (1 + cos(x_i, x_j)) / 2. Features are unit or zero rows."""
    sources = np.repeat(np.arange(links.shape[0], dtype=np.int32), np.diff(links.indptr))
    data = links.data.copy()
    for part in blocks(links.nnz, 8 * features.shape[1]):
        cosine = np.einsum("ij,ij->i", features[sources[part]], features[links.indices[part]])
        data[part] *= np.maximum(1 + cosine, 0) / 2
    return csr_array((data, links.indices, links.indptr), shape=links.shape)


def joint_graph(links: csr_array, labels: csr_array, associations: csr_array) -> csr_array:
    """Â of the users and then the labels."""
    edges = sparse.block_array([[links, labels], [labels.T.tocsr(), associations]], format="csr")
    return normalised(with_self_loops(edges))


SCHEDULE = Schedule(steps=200, rate=0.02)
DECAY = 1e-5
FEWEST_VALIDATED = 20


class Parts(NamedTuple):
    """What an ablation can take away. With none of them, this is a plain GCN."""

    label_edges: bool = True
    associations: bool = True
    similarity: bool = True


class PaperBatch(NamedTuple):
    smoothed: Float[Array, "nodes features"]
    """Â X, which no step changes."""
    readout: SparseMatrix
    """The labelled users' rows of Â: no other row of Z is in the loss."""
    targets: Float[Array, "labelled labels"]


def loss(weights: Parameters, batch: PaperBatch) -> Float[Array, ""]:
    hidden, output = jax.nn.relu(batch.smoothed @ weights["first"]), weights["label_out"].T
    # The same product either way. The sparse step is the costly one, so it gets the narrower side.
    if output.shape[1] < output.shape[0]:
        logits = product(batch.readout, hidden @ output)
    else:
        logits = product(batch.readout, hidden) @ output
    return optax.softmax_cross_entropy(logits, batch.targets).mean() + DECAY * squared_size(weights)


def convolved(adjacency: csr_array, inputs: Features, weights: Weights) -> Features:
    """Â relu(Â X W0), of every node."""
    return adjacency @ np.maximum(adjacency @ (inputs @ weights["first"]), 0)


def batch_of(adjacency: csr_array, inputs: Features, community: LabelledGraph) -> PaperBatch:
    labelled = community.labelled
    targets = row_normalised(community.labels[labelled]).toarray()
    return jax.device_put(
        PaperBatch(adjacency @ inputs, sparse_matrix(adjacency[labelled]), targets)
    )


def fresh_weights(inputs: int, hidden: int, labels: int) -> Weights:
    return random_weights(first=(0.3, (inputs, hidden)), label_out=(0.1, (labels, hidden)))


def fit(
    community: LabelledGraph, config: ProfileConfig, past: Weights, parts: Parts | None = None
) -> Fit:
    parts, users, inputs = parts or Parts(), community.user_count, features.of_nodes(community)
    links = with_similarity(community.links, inputs) if parts.similarity else community.links
    memory = WarmStart(past, community, [inputs])

    def adjacency(shown: LabelledGraph) -> csr_array:
        associations = association_matrix(shown.labels, shown.label_sets) * parts.associations
        return joint_graph(links, shown.labels * parts.label_edges, associations)

    def trained(shown: LabelledGraph) -> Weights:
        fresh = fresh_weights(inputs.shape[1], config.embedding_size, shown.label_count)
        if not shown.label_count:
            return fresh
        batch = batch_of(adjacency(shown), inputs, shown)
        return memory.train("published", loss, fresh, repeat(batch), SCHEDULE)

    held, tally = _held_out(community), np.zeros((community.label_count, 3), int)
    shown = community.hiding(held)
    weights = trained(shown)
    if len(held):
        ranking = _ranked(convolved(adjacency(shown), inputs, weights)[held], weights, config)
        tally = decide.tally(ranking, community.labels[held])

    hidden = convolved(adjacency(community), inputs, weights)
    ranking, embeddings = _ranked(hidden[:users], weights, config), unit_rows(hidden)
    return Fit(
        ranking, embeddings[:users], embeddings[users:].copy(), tally, len(held), memory.weights
    )


def _held_out(community: LabelledGraph) -> np.ndarray:
    """A tenth of the labelled users, unless they are too few to measure anything on."""
    held = community.fold(0, of=10)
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
