"""Dense features from sparse ones, in coordinates that hold still from one refresh to the next."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float32, UInt8
from scipy.sparse import csr_array

from trustream_core.profiles.community import Text, blocks
from trustream_core.profiles.graph import normalised, unit_rows

WIDTH = 128
Features = Float32[np.ndarray, "rows width"]


def noise(keys: UInt8[np.ndarray, "rows bytes"]) -> Features:
    """A unit row of random signs for each key."""
    signs = np.unpackbits(keys[:, : WIDTH // 8], axis=1).astype(np.float32)
    signs -= 0.5
    return unit_rows(signs)


def leading_subspace(
    multiply: Callable[[np.ndarray], np.ndarray], basis: Features, rounds: int
) -> Features:
    """Turn `basis`, in place, towards the leading eigenvectors of a symmetric operator.

    Eigenvectors flip and swap at the smallest change to a graph. Orthonormalising by
    (B'B)^-1/2 picks the basis nearest to the start instead, which moves only as the graph does.
    """
    for _ in range(rounds):
        for columns in blocks(WIDTH, 1, cells=32):
            basis[:, columns] = multiply(np.ascontiguousarray(basis[:, columns]))
        values, vectors = np.linalg.eigh((basis.T @ basis).astype(np.float64))
        floor = 1e-5 * values[-1] + 1e-20
        whiten = ((vectors * (values.clip(0) + floor) ** -0.5) @ vectors.T).astype(np.float32)
        for rows in blocks(len(basis), WIDTH):
            basis[rows] = basis[rows] @ whiten
    return basis


def structure(links: csr_array, keys: UInt8[np.ndarray, "rows bytes"]) -> Features:
    """A spectral embedding. The slack keeps small components from taking all the columns."""
    graph = normalised(links, slack=links.sum() / max(links.shape[0], 1))
    return unit_rows(leading_subspace(lambda b: graph @ (graph @ (graph @ b)), noise(keys), 4))


def topics(text: Text, keys: UInt8[np.ndarray, "rows bytes"]) -> Features:
    """Latent semantic analysis of the hashed n-grams."""
    words, grams = text
    return unit_rows(
        leading_subspace(lambda b: words @ (grams @ (grams.T @ (words.T @ b))), noise(keys), 2)
    )
