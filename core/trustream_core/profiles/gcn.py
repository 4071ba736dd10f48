"""The default's GCN-IA: two layers, in which no user is wired to their own answer.

    x_i = [X_i, mean of X over i's neighbours]
    z_i = [relu(x_i W_own), mean over neighbours j of relu(x_j W_near + y_j (I + P) E)]
    p_i = sigmoid(z_i W_out + b)

y_j are j's label edges and P the label-label edges. Keeping a user's own half apart stops the
neighbours from drowning their content. A step samples neighbours, so its cost and its compiled
form are the same for a graph of any size.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Float32
from scipy.sparse import csr_array
from scipy.special import expit, logit

from trustream_core.profiles.community import Community, Weights
from trustream_core.profiles.matrices import TINY, blocks, transform_columns
from trustream_core.profiles.memory import Memory
from trustream_core.profiles.ridge import Scores
from trustream_core.profiles.scene import Scene
from trustream_core.profiles.train import Parameters, Schedule, random_weights, squared_size

BATCH = 128
NEIGHBOURS = 6
DROPOUT = 0.3
DECAY = 0.5


class LabelEdges(NamedTuple):
    users: csr_array
    associates: csr_array


class Batch(NamedTuple):
    own: Float[np.ndarray, "batch inputs"]
    near: Float[np.ndarray, "batch neighbours inputs"]
    near_labels: Float[np.ndarray, "batch neighbours labels"]
    shares: Float[np.ndarray, "batch neighbours"]
    targets: Float[np.ndarray, "batch labels"]
    kept: Float[np.ndarray, "batch hidden"] | float = 1.0
    """The dropout mask, scaled to a mean of 1."""
    decay: float = 0.0


class Convolved(NamedTuple):
    hidden: Float32[np.ndarray, "users hidden"]
    weights: Weights

    def probabilities(self, labels: slice) -> Scores:
        output, bias = self.weights["label_out"][labels], self.weights["label_bias"][labels]
        return expit(self.hidden @ output.T + bias)


def logits(weights: Parameters, batch: Batch) -> Float[Array, "batch labels"]:
    own = jax.nn.relu(batch.own @ weights["own"] + weights["own_bias"])
    near = batch.near @ weights["near"] + batch.near_labels @ weights["label_in"]
    near = jnp.einsum("bn,bnh->bh", batch.shares, jax.nn.relu(near + weights["near_bias"]))
    return (jnp.hstack([own, near]) * batch.kept) @ weights["label_out"].T + weights["label_bias"]


def loss(weights: Parameters, batch: Batch) -> Float[Array, ""]:
    errors = optax.sigmoid_binary_cross_entropy(logits(weights, batch), batch.targets)
    return errors.sum(axis=1).mean() + batch.decay * squared_size(weights)


def convolve(
    scene: Scene, community: Community, associates: csr_array, size: int, memory: Memory, name: str
) -> Convolved:
    """Train on the labels that `community` shows, then run over every user and every link."""
    weights, labelled = fresh_weights(scene, community, size), community.labelled
    edges, random = LabelEdges(community.labels, associates), np.random.default_rng(0)

    def draw() -> Batch:
        batch = sample_batch(scene, edges, random.choice(labelled, BATCH), random)
        kept = (random.random((BATCH, size)) > DROPOUT) / np.float32(1 - DROPOUT)
        return batch._replace(kept=kept, decay=DECAY / len(labelled))

    if len(labelled):
        steps = int(np.clip(len(labelled) // 16, 100, 400))
        weights = memory.train(name, loss, weights, draw, Schedule(steps, rate=0.02))
    return Convolved(hidden_layer(scene, edges, weights), weights)


def hidden_layer(
    scene: Scene, edges: LabelEdges, weights: Weights
) -> Float32[np.ndarray, "users hidden"]:
    """z of every user. Weights go before means, so that the sparse products are narrow."""
    alone, around = np.split(np.hstack([weights["own"], weights["near"]]), 2)
    bias, half = (
        np.concatenate([weights["own_bias"], weights["near_bias"]]),
        len(weights["own_bias"]),
    )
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


def sample_batch(
    scene: Scene, edges: LabelEdges, users: np.ndarray, random: np.random.Generator
) -> Batch:
    near = sample_rows(scene.mean, users, random)
    everyone = np.concatenate([users, near.indices])
    around = sample_rows(scene.mean, everyone, random)
    inputs = np.hstack([scene.inputs(everyone), *(around @ part for part in scene.features)])
    labels, count = edges.users[near.indices], len(users)
    return Batch(
        own=inputs[:count],
        near=inputs[count:].reshape(count, NEIGHBOURS, -1),
        near_labels=(labels + labels @ edges.associates).toarray().reshape(count, NEIGHBOURS, -1),
        shares=near.data.reshape(count, NEIGHBOURS),
        targets=edges.users[users].toarray(),
    )


def sample_rows(mean: csr_array, rows: np.ndarray, random: np.random.Generator) -> csr_array:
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


def fresh_weights(scene: Scene, community: Community, size: int) -> Weights:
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
