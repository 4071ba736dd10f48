"""GCN-IA as published: Z = softmax(Â relu(Â X W0) W1), trained by cross-entropy."""

from typing import NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, Float
from scipy.special import softmax

from trustream_core.profiles import graph, subspace
from trustream_core.profiles.associations import association_matrix
from trustream_core.profiles.community import Community, Fit, Ranking, Weights
from trustream_core.profiles.config import ProfileConfig
from trustream_core.profiles.decide import best_first
from trustream_core.profiles.sparse import Operator, operator, product

OPTIMISER = optax.adam(0.01)


class Batch(NamedTuple):
    smoothed: Float[Array, "nodes features"]
    readout: Operator
    targets: Float[Array, "scored labels"]


def loss(weights: dict[str, Array], batch: Batch) -> Float[Array, ""]:
    hidden = jax.nn.relu(batch.smoothed @ weights["first"])
    logits = product(batch.readout, hidden @ weights["second"])
    return optax.softmax_cross_entropy(logits, batch.targets).mean()


@jax.jit
def step(
    weights: dict[str, Array], moments: optax.OptState, batch: Batch
) -> tuple[dict[str, Array], optax.OptState]:
    updates, moments = OPTIMISER.update(jax.grad(loss)(weights, batch), moments)
    return optax.apply_updates(weights, updates), moments


def fit(community: Community, config: ProfileConfig, start: Weights) -> Fit:
    users, labelled = community.user_count, community.labelled
    features = np.hstack([community.vectors, subspace.topics(community.text, community.keys)])
    if not features[:users].any():
        features[:users, -subspace.WIDTH :] = subspace.structure(
            community.links, community.keys[:users]
        )
    adjacency = graph.joint_graph(
        graph.with_similarity(community.links, graph.unit_rows(features)),
        community.labels,
        association_matrix(community.labels, community.label_sets),
    )
    smoothed, random = adjacency @ features, np.random.default_rng(0)
    weights = {
        "first": random.normal(0, 0.1, (features.shape[1], config.embedding_size)),
        "second": random.normal(0, 0.1, (config.embedding_size, community.label_count)),
    }
    weights = {name: value.astype(np.float32) for name, value in weights.items()}
    if len(labelled):
        targets = graph.row_normalised(community.labels[labelled]).toarray()
        batch = jax.device_put(Batch(smoothed, operator(adjacency[labelled]), targets))
        moments = OPTIMISER.init(weights)
        for _ in range(100):
            weights, moments = step(weights, moments, batch)
        weights = jax.device_get(weights)
    embeddings = adjacency @ np.maximum(smoothed @ weights["first"], 0)
    logits = embeddings[:users] @ weights["second"]
    scores = softmax(logits, axis=1) if logits.size else logits
    labels, scores = best_first(scores, max(config.top_scores, 1))
    decided = np.broadcast_to(np.arange(labels.shape[1]) == 0, labels.shape)
    return Fit(Ranking(labels, scores, decided), graph.unit_rows(embeddings), None, 0, weights)
