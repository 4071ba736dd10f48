"""Two hops around some users, thinned to a fixed shape.

The default's GCN-IA: two layers, in which no user is wired to their own answer.

    x_i = [X_i, mean of X over i's neighbours]
    z_i = [relu(x_i W_own), mean over neighbours j of relu(x_j W_near + y_j (I + P) E)]
    p_i = sigmoid(z_i W_out + b)

y_j are j's label edges and P the label-label edges. Keeping a user's own half apart stops the
neighbours from drowning their content. A step samples neighbours, so its cost and its compiled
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

from trustream_core.profiles.base_learners import Scores
from trustream_core.profiles.data import LabelledGraph, Weights
from trustream_core.profiles.features import GraphOperators
from trustream_core.profiles.matrices import TINY, blocks, transform_columns
from trustream_core.profiles.training import (
    Parameters,
    Schedule,
    WarmStart,
    random_weights,
    squared_size,
)

BATCH = 128
NEIGHBOURS = 6
BATCHES_AT_ONCE = 5
"""Making a SciPy matrix costs more than using one this small."""


class LabelEdges(NamedTuple):
    users: csr_array
    associates: csr_array


class NeighbourSample(NamedTuple):
    own: Float32[np.ndarray, "batch inputs"]
    near: Float32[np.ndarray, "batch neighbours inputs"]
    near_labels: Float32[np.ndarray, "batch neighbours labels"]
    shares: Float32[np.ndarray, "batch neighbours"]
    """Each neighbour's weight in the mean. All are zero for a user who has none."""
    targets: Float32[np.ndarray, "batch labels"]


def samples(
    scene: GraphOperators, edges: LabelEdges, users: np.ndarray, random: np.random.Generator
) -> Iterator[NeighbourSample]:
    """Random batches of these users, without end."""
    while True:
        many = sample_of(scene, edges, random.choice(users, BATCH * BATCHES_AT_ONCE), random)
        for rows in blocks(len(many.own), 1, BATCH):
            yield NeighbourSample(*(part[rows] for part in many))


def sample_of(
    scene: GraphOperators, edges: LabelEdges, users: np.ndarray, random: np.random.Generator
) -> NeighbourSample:
    near = _thinned(scene.mean, users, random)
    everyone = np.concatenate([users, near.indices])
    around = _thinned(scene.mean, everyone, random)
    inputs = np.hstack([scene.inputs(everyone), *(around @ part for part in scene.features)])
    labels, count = edges.users[near.indices], len(users)
    return NeighbourSample(
        own=inputs[:count],
        near=inputs[count:].reshape(count, NEIGHBOURS, -1),
        near_labels=(labels + labels @ edges.associates).toarray().reshape(count, NEIGHBOURS, -1),
        shares=near.data.reshape(count, NEIGHBOURS),
        targets=edges.users[users].toarray(),
    )


def _thinned(mean: csr_array, rows: np.ndarray, random: np.random.Generator) -> csr_array:
    """Those rows of an averaging matrix, each thinned to `NEIGHBOURS` evenly spaced entries."""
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


DROPOUT = 0.3
DECAY = 0.5
FEWEST_STEPS, MOST_STEPS = 30, 400


class GcnBatch(NamedTuple):
    sample: NeighbourSample
    kept: Float[np.ndarray, "batch hidden"]
    """The dropout mask, scaled to a mean of 1."""
    decay: float


class Convolved(NamedTuple):
    hidden: Float32[np.ndarray, "users hidden"]
    weights: Weights

    def probabilities(self, labels: slice) -> Scores:
        output, bias = self.weights["label_out"][labels], self.weights["label_bias"][labels]
        return expit(self.hidden @ output.T + bias)


def sampled_layer(weights: Parameters, sample: NeighbourSample) -> Float[Array, "batch hidden"]:
    """z of the sampled users, from their sampled neighbours."""
    own = jax.nn.relu(sample.own @ weights["own"] + weights["own_bias"])
    near = sample.near @ weights["near"] + sample.near_labels @ weights["label_in"]
    near = jnp.einsum("bn,bnh->bh", sample.shares, jax.nn.relu(near + weights["near_bias"]))
    return jnp.hstack([own, near])


def loss(weights: Parameters, batch: GcnBatch) -> Float[Array, ""]:
    hidden = sampled_layer(weights, batch.sample) * batch.kept
    logits = hidden @ weights["label_out"].T + weights["label_bias"]
    errors = optax.sigmoid_binary_cross_entropy(logits, batch.sample.targets)
    return errors.sum(axis=1).mean() + batch.decay * squared_size(weights)


def convolve(
    scene: GraphOperators,
    community: LabelledGraph,
    associates: csr_array,
    size: int,
    memory: WarmStart,
    name: str,
) -> Convolved:
    """Train on the labels that `community` shows, then run over every user and every link."""
    weights, labelled = fresh_weights(scene, community, size), community.labelled
    edges, random = LabelEdges(community.labels, associates), np.random.default_rng(0)

    def batches() -> Iterator[GcnBatch]:
        for sample in samples(scene, edges, labelled, random):
            kept = (random.random((len(sample.own), size)) > DROPOUT) / np.float32(1 - DROPOUT)
            yield GcnBatch(sample, kept, DECAY / len(labelled))

    if len(labelled):
        steps = int(np.clip(4 * len(labelled) ** 0.5, FEWEST_STEPS, MOST_STEPS))
        weights = memory.train(name, loss, weights, batches(), Schedule(steps, rate=0.02))
    return Convolved(whole_layer(scene, edges, weights), weights)


def whole_layer(
    scene: GraphOperators, edges: LabelEdges, weights: Weights
) -> Float32[np.ndarray, "users hidden"]:
    """z of every user. Weights go before means, so that the sparse products are narrow."""
    alone, around = np.split(np.hstack([weights["own"], weights["near"]]), 2)
    bias = np.concatenate([weights["own_bias"], weights["near_bias"]])
    half = len(weights["own_bias"])
    labels = weights["label_in"] + edges.associates @ weights["label_in"]
    hidden = np.empty((edges.users.shape[0], len(bias)), np.float32)
    runs = list(blocks(len(hidden), len(alone)))

    for rows in runs:
        hidden[rows] = scene.inputs(rows) @ around
    transform_columns(scene.mean.dot, hidden)
    for rows in runs:
        hidden[rows] += scene.inputs(rows) @ alone + bias
        hidden[rows, half:] += edges.users[rows] @ labels
    np.maximum(hidden, 0, out=hidden)
    transform_columns(scene.mean.dot, hidden[:, half:])
    return hidden


def fresh_weights(scene: GraphOperators, community: LabelledGraph, size: int) -> Weights:
    inputs, labels = 2 * sum(part.shape[1] for part in scene.features), community.label_count
    own, near = size // 2, size - size // 2
    return random_weights(
        own=(0.3, (inputs, own)),
        near=(0.3, (inputs, near)),
        own_bias=(0, (own,)),
        near_bias=(0, (near,)),
        label_in=(0.1, (labels, near)),
        label_out=(0.05, (labels, size)),
    ) | {"label_bias": logit(community.prior.clip(1e-4, 1 - 1e-4))}
