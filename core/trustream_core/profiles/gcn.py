"""The default's GCN-IA: two layers, in which no user is wired to their own answer.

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

from trustream_core.profiles.community import Community, Weights
from trustream_core.profiles.matrices import blocks, transform_columns
from trustream_core.profiles.memory import Memory
from trustream_core.profiles.ridge import Scores
from trustream_core.profiles.sampling import LabelEdges, Sample, samples
from trustream_core.profiles.scene import Scene
from trustream_core.profiles.train import Parameters, Schedule, random_weights, squared_size

DROPOUT = 0.3
DECAY = 0.5
FEWEST_STEPS, MOST_STEPS = 30, 400


class Batch(NamedTuple):
    sample: Sample
    kept: Float[np.ndarray, "batch hidden"]
    """The dropout mask, scaled to a mean of 1."""
    decay: float


class Convolved(NamedTuple):
    hidden: Float32[np.ndarray, "users hidden"]
    weights: Weights

    def probabilities(self, labels: slice) -> Scores:
        output, bias = self.weights["label_out"][labels], self.weights["label_bias"][labels]
        return expit(self.hidden @ output.T + bias)


def sampled_layer(weights: Parameters, sample: Sample) -> Float[Array, "batch hidden"]:
    """z of the sampled users, from their sampled neighbours."""
    own = jax.nn.relu(sample.own @ weights["own"] + weights["own_bias"])
    near = sample.near @ weights["near"] + sample.near_labels @ weights["label_in"]
    near = jnp.einsum("bn,bnh->bh", sample.shares, jax.nn.relu(near + weights["near_bias"]))
    return jnp.hstack([own, near])


def loss(weights: Parameters, batch: Batch) -> Float[Array, ""]:
    hidden = sampled_layer(weights, batch.sample) * batch.kept
    logits = hidden @ weights["label_out"].T + weights["label_bias"]
    errors = optax.sigmoid_binary_cross_entropy(logits, batch.sample.targets)
    return errors.sum(axis=1).mean() + batch.decay * squared_size(weights)


def convolve(
    scene: Scene, community: Community, associates: csr_array, size: int, memory: Memory, name: str
) -> Convolved:
    """Train on the labels that `community` shows, then run over every user and every link."""
    weights, labelled = fresh_weights(scene, community, size), community.labelled
    edges, random = LabelEdges(community.labels, associates), np.random.default_rng(0)

    def batches() -> Iterator[Batch]:
        for sample in samples(scene, edges, labelled, random):
            kept = (random.random((len(sample.own), size)) > DROPOUT) / np.float32(1 - DROPOUT)
            yield Batch(sample, kept, DECAY / len(labelled))

    if len(labelled):
        steps = int(np.clip(4 * len(labelled) ** 0.5, FEWEST_STEPS, MOST_STEPS))
        weights = memory.train(name, loss, weights, batches(), Schedule(steps, rate=0.02))
    return Convolved(whole_layer(scene, edges, weights), weights)


def whole_layer(
    scene: Scene, edges: LabelEdges, weights: Weights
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
