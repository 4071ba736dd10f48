"""Node features and graph operators: all that a model derives without using a label.

The features' coordinates stay put from one refresh to the next, so a warm start fits them.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, UInt8
from scipy.sparse import csr_array

from trustream_core.profiles.data import LabelledGraph
from trustream_core.profiles.matrices import (
    Factors,
    blocks,
    normalised,
    row_normalised,
    scaled,
    times,
    transform_columns,
    transposed,
    unit_rows,
    with_self_loops,
)

WIDTH = 128
Features = Float32[np.ndarray, "rows width"]
Keys = UInt8[np.ndarray, "rows bytes"]


class GraphOperators(NamedTuple):
    """The default model's matrices, built once for all folds. Each has a row per user."""

    adjacency: csr_array
    """D^-1/2 A D^-1/2"""
    neighbour_mean: csr_array
    """The mean over a user's neighbours."""
    mean_with_self: csr_array
    """The mean over a user and their neighbours."""
    neighbour_rows: csr_array
    """A + I as unit rows, in which a hub counts for less."""
    content: dict[str, Factors]
    features: list[Features]
    """The GCN's X, side by side: the spectral embedding, then each kind of content."""

    def inputs(self, users: slice | np.ndarray) -> Features:
        return np.hstack([part[users] for part in self.features])


def graph_operators(graph: LabelledGraph) -> GraphOperators:
    users, links, keys = graph.user_count, graph.links, graph.keys
    by_user: dict[str, Factors] = {
        kind: [by_node[:users], *rest] for kind, (by_node, *rest) in content(graph).items()
    }
    dense = [spectral_embedding(links, keys[:users])]
    dense += [compact(factors, keys[:users]) for factors in by_user.values()]

    looped = with_self_loops(links)
    rows = scaled(looped, np.ones(users), looped.sum(axis=1) ** -0.25)
    rows = scaled(rows, rows.power(2).sum(axis=1) ** -0.5)
    return GraphOperators(
        normalised(links), row_normalised(links), row_normalised(looped), rows, by_user, dense
    )


def node_features(graph: LabelledGraph) -> Features:
    """Return the paper's X, in unit rows: the content of each user and of each label's name.

    Where most users have no content, the spectral embedding is added, or X would be empty.
    """
    users, keys = graph.user_count, graph.keys
    parts = [compact(kind, keys) for kind in content(graph).values()]
    if 2 * sum(part[:users].any(axis=1).sum() for part in parts) <= users:
        spectral = spectral_embedding(graph.links, keys[:users])
        parts.append(np.pad(spectral, ((0, graph.label_count), (0, 0))))
    inputs = np.hstack(parts)
    # A label whose name has no vector must still differ from the other labels.
    blank = users + np.flatnonzero(~inputs[users:].any(axis=1))
    inputs[blank, :WIDTH] = noise(keys[blank])[:, : inputs.shape[1]]
    return unit_rows(inputs)


def content(graph: LabelledGraph) -> dict[str, Factors]:
    """Return each kind of content that some user has, with a row per node."""
    users, kinds = graph.user_count, dict[str, Factors]()
    if graph.text.words.indptr[users]:
        kinds["text"] = graph.text
    if graph.vectors[:users].any():
        kinds["vector"] = [graph.vectors]
    return kinds


def compact(factors: Factors, keys: Keys) -> Features:
    """Return content in at most `WIDTH` columns: itself, or its latent semantic analysis."""
    if isinstance(factors[0], np.ndarray) and factors[0].shape[1] <= WIDTH:
        return factors[0]
    return leading_subspace([*factors, *transposed(factors)], keys, rounds=3, power=1 / 2)


def spectral_embedding(links: csr_array, keys: Keys) -> Features:
    """Embed the graph. The regulariser keeps small components from taking all the columns."""
    adjacency = normalised(links, regulariser=links.sum() / max(2 * links.shape[0], 1))
    return leading_subspace([adjacency] * 3, keys, rounds=4, power=1 / 3)


def noise(keys: Keys) -> Features:
    """Return a unit row of random signs for each key."""
    signs = np.unpackbits(keys[:, : WIDTH // 8], axis=1).astype(np.float32)
    signs -= 0.5
    return unit_rows(signs)


def leading_subspace(symmetric: Factors, keys: Keys, rounds: int, power: float) -> Features:
    """Return unit rows of the leading eigenvectors, each times its eigenvalue to that power.

    Eigenvectors flip and swap at the smallest change to a graph. Orthonormalising by
    (B'B)^-1/2 picks the basis nearest to the start instead, which moves only as the graph does.
    """
    basis = noise(keys)
    for kept in [0] * (rounds - 1) + [power]:
        transform_columns(partial(times, symmetric), basis)
        whiten = gram_power(basis.T @ basis, (kept - 1) / 2)
        for rows in blocks(len(basis), WIDTH):
            basis[rows] = basis[rows] @ whiten
    return unit_rows(basis)


def gram_power(
    gram: Float32[np.ndarray, "width width"], power: float
) -> Float32[np.ndarray, "width width"]:
    """Return a negative power of B'B, damped where float32 holds only rounding error."""
    values, vectors = np.linalg.eigh(gram.astype(np.float64))
    floor = 1e-6 * values[-1] + 1e-20
    return ((vectors * (values.clip(0) + floor) ** power) @ vectors.T).astype(np.float32)
