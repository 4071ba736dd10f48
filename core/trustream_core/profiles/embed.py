"""Users and labels as unit vectors in one space."""

import numpy as np
from jaxtyping import Float32
from scipy.sparse import csr_array

from trustream_core.profiles.community import Community, Ranking
from trustream_core.profiles.matrices import blocks, row_normalised, unit_rows

WIRED = 8
"""How many of an unlabelled user's best labels stand in for label edges."""
ASSOCIATE_WEIGHT = 0.25


def embed(
    hidden: Float32[np.ndarray, "users hidden"],
    community: Community,
    ranking: Ranking,
    associates: csr_array,
) -> tuple[Float32[np.ndarray, "users hidden"], Float32[np.ndarray, "labels hidden"]]:
    """One last convolution, over the label edges alone. It overwrites `hidden`.

    A label gathers its users and its associates. A user gathers their labels: those they gave,
    or else their best scored, which brings in what the blend knew and the GCN did not.
    """
    # After a relu, any two rows would have a high cosine.
    hidden -= hidden.sum(axis=0, dtype=np.float64) / (len(hidden) + 1)
    labels = unit_rows(community.labels.T @ unit_rows(hidden))
    labels = unit_rows(labels + ASSOCIATE_WEIGHT * (associates @ labels))
    for rows in blocks(len(hidden), WIRED * hidden.shape[1]):
        given = community.labels[rows]
        scores = ranking.scores[rows, :WIRED] * (given.sum(axis=1) == 0)[:, None]
        scores /= np.maximum(scores.sum(axis=1, keepdims=True), 1)
        hidden[rows] += row_normalised(given) @ labels
        hidden[rows] += np.einsum("ub,ubh->uh", scores, labels[ranking.labels[rows, :WIRED]])
    return unit_rows(hidden), labels
