"""GCN-IA as published: Z = softmax(Â relu(Â X W0) W1), trained by cross-entropy."""

from typing import NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, Float
from scipy.sparse import csr_array
from scipy.special import softmax

from trustream_core.profiles import decide, features, graph
from trustream_core.profiles.associations import association_matrix
from trustream_core.profiles.community import Community, Fit, Ranking, Weights
from trustream_core.profiles.config import ProfileConfig
from trustream_core.profiles.features import Features
from trustream_core.profiles.matrices import blocks, row_normalised, unit_rows
from trustream_core.profiles.memory import Memory
from trustream_core.profiles.sparse import Operator, operator, product
from trustream_core.profiles.train import Parameters, Schedule, random_weights

SCHEDULE = Schedule(steps=200, rate=0.02)
DECAY = 1e-5
FEWEST_VALIDATED = 20


class Parts(NamedTuple):
    """What an ablation can take away. With none of them, this is a plain GCN."""

    label_edges: bool = True
    associations: bool = True
    similarity: bool = True


class Batch(NamedTuple):
    smoothed: Float[Array, "nodes features"]
    """Â X, which no step changes."""
    readout: Operator
    """The labelled users' rows of Â."""
    targets: Float[Array, "labelled labels"]


def loss(weights: Parameters, batch: Batch) -> Float[Array, ""]:
    hidden = jax.nn.relu(batch.smoothed @ weights["first"])
    logits = product(batch.readout, hidden @ weights["label_out"].T)
    size = optax.tree.norm(weights, squared=True)
    return optax.softmax_cross_entropy(logits, batch.targets).mean() + DECAY * size


def batch_of(adjacency: csr_array, inputs: Features, community: Community) -> Batch:
    labelled = community.labelled
    targets = row_normalised(community.labels[labelled]).toarray()
    return jax.device_put(Batch(adjacency @ inputs, operator(adjacency[labelled]), targets))


def fresh_weights(inputs: int, hidden: int, labels: int) -> Weights:
    return random_weights(first=(0.3, (inputs, hidden)), label_out=(0.1, (labels, hidden)))


def node_features(community: Community) -> Features:
    """X: the content of users and of label names. Where no user has any, their place in the graph."""
    users, keys = community.user_count, community.keys
    parts = [features.compact(kind, keys) for kind in features.content(community).values()]
    inputs = (
        np.hstack(parts)
        if parts
        else np.pad(
            features.structure(community.links, keys[:users]), ((0, community.label_count), (0, 0))
        )
    )
    # A label whose name has no vector must still differ from the other labels.
    blank = users + np.flatnonzero(~inputs[users:].any(axis=1))
    inputs[blank, : features.WIDTH] = features.noise(keys[blank])[:, : inputs.shape[1]]
    return unit_rows(inputs)


def fit(community: Community, config: ProfileConfig, past: Weights, parts: Parts = Parts()) -> Fit:
    users, inputs = community.user_count, node_features(community)
    links = graph.with_similarity(community.links, inputs) if parts.similarity else community.links
    memory = Memory(past, community, [inputs])

    def adjacency(shown: Community) -> csr_array:
        associations = association_matrix(shown.labels, shown.label_sets) * parts.associations
        return graph.joint_graph(links, shown.labels * parts.label_edges, associations)

    def convolved(edges: csr_array) -> Features:
        return edges @ np.maximum(edges @ (inputs @ weights["first"]), 0)

    held = community.fold(0)[::1]
    held = held[community.keys[held, -2] < 128]
    held = held if len(held) >= FEWEST_VALIDATED else held[:0]
    shown, f1 = community.hiding(held), None
    weights = fresh_weights(inputs.shape[1], config.embedding_size, community.label_count)
    if len(shown.labelled):
        batch = batch_of(adjacency(shown), inputs, shown)
        weights = memory.train("published", loss, weights, lambda: batch, SCHEDULE)
    if len(held):
        ranking = _ranked(convolved(adjacency(shown))[held], weights, config)
        f1 = decide.micro_f1(ranking, community.labels[held])

    hidden = convolved(adjacency(community))
    ranking = _ranked(hidden[:users], weights, config)
    return Fit(ranking, *np.split(unit_rows(hidden), [users]), f1, len(held), memory.weights)


def _ranked(hidden: Features, weights: Weights, config: ProfileConfig) -> Ranking:
    output = weights["label_out"]
    if not len(output):
        return decide.rank([], len(hidden), config.top_scores)
    parts = [
        decide.rank([softmax(part @ output.T, axis=1)], len(part), config.top_scores)
        for part in (hidden[rows] for rows in blocks(len(hidden), len(output)))
    ]
    return Ranking(*map(np.vstack, zip(*parts, strict=True)))
