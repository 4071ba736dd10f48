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
from trustream_core.profiles.matrices import TINY, transform_columns
from trustream_core.profiles.memory import Memory
from trustream_core.profiles.ridge import Scores
from trustream_core.profiles.scene import Scene
from trustream_core.profiles.train import Parameters, Schedule, random_weights

BATCH = 128
NEIGHBOURS = 6
DROPOUT = 0.3
DECAY = 0.5


class Batch(NamedTuple):
    own: Float[Array, "batch inputs"]
    near: Float[Array, "batch neighbours inputs"]
    near_labels: Float[Array, "batch neighbours labels"]
    shares: Float[Array, "batch neighbours"]
    kept: Float[Array, "batch hidden"]
    """The dropout mask, scaled to a mean of 1."""
    targets: Float[Array, "batch labels"]
    decay: float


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
    size = sum(jnp.sum(weight**2) for weight in weights.values() if weight.ndim == 2)
    return errors.sum(axis=1).mean() + batch.decay * size


def convolve(
    scene: Scene, community: Community, associates: csr_array, size: int, memory: Memory, name: str
) -> Convolved:
    """Train on the labels that `community` shows, then run over every user and every link."""
    weights, labelled = _fresh_weights(scene, community, size), community.labelled
    random = np.random.default_rng(0)

    def draw() -> Batch:
        users = random.choice(labelled, BATCH)
        return sample_batch(scene, community.labels, associates, users, size, random)._replace(
            decay=DECAY / len(labelled)
        )

    if len(labelled):
        steps = int(np.clip(len(labelled) // 16, 100, 600))
        weights = memory.train(name, loss, weights, draw, Schedule(steps, rate=0.02))
    return Convolved(hidden_layer(scene, community.labels, associates, weights), weights)


def hidden_layer(
    scene: Scene, labels: csr_array, associates: csr_array, weights: Weights
) -> Float32[np.ndarray, "users hidden"]:
    """z of every user. Weights go before means, so that the sparse products are narrow."""
    first, half = np.hstack([weights["own"], weights["near"]]), len(weights["own_bias"])
    widths = [part.shape[1] for part in scene.features]
    layers = np.split(first, np.cumsum(widths * 2)[:-1])

    hidden = np.zeros((labels.shape[0], first.shape[1]), np.float32)
    for part, layer in zip(scene.features, layers[len(widths) :], strict=True):
        hidden += part @ layer
    transform_columns(scene.mean.dot, hidden)
    for part, layer in zip(scene.features, layers, strict=False):
        hidden += part @ layer
    hidden += np.concatenate([weights["own_bias"], weights["near_bias"]])
    hidden[:, half:] += labels @ (weights["label_in"] + associates @ weights["label_in"])
    np.maximum(hidden, 0, out=hidden)
    transform_columns(scene.mean.dot, hidden[:, half:])
    return hidden


def sample_batch(
    scene: Scene,
    labels: csr_array,
    associates: csr_array,
    users: np.ndarray,
    size: int,
    random: np.random.Generator,
) -> Batch:
    near = sample_rows(scene.mean, users, random)
    everyone = np.concatenate([users, near.indices])
    around = sample_rows(scene.mean, everyone, random)
    inputs = np.hstack(
        [part[everyone] for part in scene.features] + [around @ part for part in scene.features]
    )
    edges, count = labels[near.indices], len(users)
    return Batch(
        own=inputs[:count],
        near=inputs[count:].reshape(count, NEIGHBOURS, -1),
        near_labels=(edges + edges @ associates).toarray().reshape(count, NEIGHBOURS, -1),
        shares=near.data.reshape(count, NEIGHBOURS),
        kept=(random.random((count, size)) > DROPOUT) / np.float32(1 - DROPOUT),
        targets=labels[users].toarray(),
        decay=0.0,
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


def _fresh_weights(scene: Scene, community: Community, size: int) -> Weights:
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
