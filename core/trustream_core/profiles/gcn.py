"""The default model's GCN: two layers, in which no user's own labels reach their output.

    x_i = [X_i, mean of X over i's neighbours]
    z_i = [relu(x_i W_own), mean over neighbours j of relu(x_j W_near + y_j (I + P) E)]
    p_i = sigmoid(z_i W_out + b)

y_j are j's label edges and P the label-label edges. Keeping a user's own half apart stops the
neighbours from swamping their content. A step samples neighbours, so its cost and its compiled
form are the same for a graph of any size.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Float32
from scipy.sparse import csr_array
from scipy.special import expit, logit

from trustream_core.profiles import training
from trustream_core.profiles.data import LabelledGraph, Scores, Weights
from trustream_core.profiles.features import GraphOperators
from trustream_core.profiles.matrices import TINY, blocks, transform_columns
from trustream_core.profiles.training import Parameters, Schedule, WarmStart

BATCH = 128
NEIGHBOURS = 6
BATCHES_AT_ONCE = 5
"""Making a SciPy matrix costs more than using one this small."""
DROPOUT = 0.3
DECAY = 0.5
FEWEST_STEPS, MOST_STEPS = 30, 400


class LabelEdges(NamedTuple):
    users: csr_array
    associations: csr_array


class NeighbourSample(NamedTuple):
    """Two hops around some users, sampled to a fixed shape."""

    own: Float32[np.ndarray, "batch inputs"]
    near: Float32[np.ndarray, "batch neighbours inputs"]
    near_labels: Float32[np.ndarray, "batch neighbours labels"]
    shares: Float32[np.ndarray, "batch neighbours"]
    """Each neighbour's weight in the mean. All are zero for a user who has none."""
    targets: Float32[np.ndarray, "batch labels"]


class GcnBatch(NamedTuple):
    sample: NeighbourSample
    kept: Float[np.ndarray, "batch hidden"]
    """The dropout mask, scaled to a mean of 1."""
    decay: float


class TrainedGcn(NamedTuple):
    hidden: Float32[np.ndarray, "users hidden"]
    weights: Weights

    def probabilities(self, labels: slice) -> Scores:
        output, bias = self.weights["label_out"][labels], self.weights["label_bias"][labels]
        return expit(self.hidden @ output.T + bias)


def fit(
    operators: GraphOperators,
    graph: LabelledGraph,
    associations: csr_array,
    size: int,
    warm_start: WarmStart,
    name: str,
) -> TrainedGcn:
    """Train on the labels in `graph`, as the network `name`, then run over the whole graph."""
    weights, labelled = initial_weights(operators, graph, size), graph.labelled
    edges, random = LabelEdges(graph.labels, associations), np.random.default_rng(0)

    def batches() -> Iterator[GcnBatch]:
        for sample in samples(operators, edges, labelled, random):
            kept = (random.random((len(sample.own), size)) > DROPOUT) / np.float32(1 - DROPOUT)
            yield GcnBatch(sample, kept, DECAY / len(labelled))

    if len(labelled):
        steps = int(np.clip(4 * len(labelled) ** 0.5, FEWEST_STEPS, MOST_STEPS))
        weights = warm_start.train(name, loss, weights, batches(), Schedule(steps, rate=0.02))
    return TrainedGcn(whole_layer(operators, edges, weights), weights)


def loss(weights: Parameters, batch: GcnBatch) -> Float[Array, ""]:
    hidden = sampled_layer(weights, batch.sample) * batch.kept
    logits = hidden @ weights["label_out"].T + weights["label_bias"]
    errors = optax.sigmoid_binary_cross_entropy(logits, batch.sample.targets)
    return errors.sum(axis=1).mean() + batch.decay * training.l2_penalty(weights)


def sampled_layer(weights: Parameters, sample: NeighbourSample) -> Float[Array, "batch hidden"]:
    """Return z of the sampled users, from their sampled neighbours."""
    own = jax.nn.relu(sample.own @ weights["own"] + weights["own_bias"])
    near = sample.near @ weights["near"] + sample.near_labels @ weights["label_in"]
    near = jnp.einsum("bn,bnh->bh", sample.shares, jax.nn.relu(near + weights["near_bias"]))
    return jnp.hstack([own, near])


def whole_layer(
    operators: GraphOperators, edges: LabelEdges, weights: Weights
) -> Float32[np.ndarray, "users hidden"]:
    """Return z of every user. Weights go before means, so that the sparse products are narrow."""
    alone, around = np.split(np.hstack([weights["own"], weights["near"]]), 2)
    bias = np.concatenate([weights["own_bias"], weights["near_bias"]])
    half = len(weights["own_bias"])
    labels = weights["label_in"] + edges.associations @ weights["label_in"]
    hidden = np.empty((edges.users.shape[0], len(bias)), np.float32)
    parts = list(blocks(len(hidden), len(alone)))

    for rows in parts:
        hidden[rows] = operators.inputs(rows) @ around
    transform_columns(operators.neighbour_mean.dot, hidden)
    for rows in parts:
        hidden[rows] += operators.inputs(rows) @ alone + bias
        hidden[rows, half:] += edges.users[rows] @ labels
    np.maximum(hidden, 0, out=hidden)
    transform_columns(operators.neighbour_mean.dot, hidden[:, half:])
    return hidden


def initial_weights(operators: GraphOperators, graph: LabelledGraph, size: int) -> Weights:
    inputs, labels = 2 * sum(part.shape[1] for part in operators.features), graph.label_count
    own, near = size // 2, size - size // 2
    return training.random_weights(
        own=(0.3, (inputs, own)),
        near=(0.3, (inputs, near)),
        own_bias=(0, (own,)),
        near_bias=(0, (near,)),
        label_in=(0.1, (labels, near)),
        label_out=(0.05, (labels, size)),
    ) | {"label_bias": logit(graph.prior.clip(1e-4, 1 - 1e-4))}


def samples(
    operators: GraphOperators, edges: LabelEdges, users: np.ndarray, random: np.random.Generator
) -> Iterator[NeighbourSample]:
    """Yield random batches of these users, without end."""
    while True:
        many = sample_of(operators, edges, random.choice(users, BATCH * BATCHES_AT_ONCE), random)
        for rows in blocks(len(many.own), 1, BATCH):
            yield NeighbourSample(*(part[rows] for part in many))


def sample_of(
    operators: GraphOperators, edges: LabelEdges, users: np.ndarray, random: np.random.Generator
) -> NeighbourSample:
    near = _sampled_rows(operators.neighbour_mean, users, random)
    everyone = np.concatenate([users, near.indices])
    around = _sampled_rows(operators.neighbour_mean, everyone, random)
    inputs = np.hstack(
        [operators.inputs(everyone), *(around @ part for part in operators.features)]
    )
    labels, count = edges.users[near.indices], len(users)
    return NeighbourSample(
        own=inputs[:count],
        near=inputs[count:].reshape(count, NEIGHBOURS, -1),
        near_labels=(labels + labels @ edges.associations).toarray().reshape(count, NEIGHBOURS, -1),
        shares=near.data.reshape(count, NEIGHBOURS),
        targets=edges.users[users].toarray(),
    )


def _sampled_rows(mean: csr_array, rows: np.ndarray, random: np.random.Generator) -> csr_array:
    """Return these rows of an averaging matrix, each cut to `NEIGHBOURS` evenly spaced entries."""
    starts, degrees = mean.indptr[rows], mean.indptr[rows + 1] - mean.indptr[rows]
    linked = degrees > 0
    spots = (np.arange(NEIGHBOURS) + random.random((linked.sum(), 1))) / NEIGHBOURS
    picks = starts[linked, None] + (spots * degrees[linked, None]).astype(int)
    columns = np.zeros((len(rows), NEIGHBOURS), np.int32)
    shares = np.zeros((len(rows), NEIGHBOURS), np.float32)
    columns[linked], shares[linked] = mean.indices[picks], mean.data[picks]
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), TINY)
    ends = np.arange(len(rows) + 1, dtype=np.int32) * NEIGHBOURS
    return csr_array((shares.ravel(), columns.ravel(), ends), shape=(len(rows), mean.shape[1]))
