"""The one graph of users and labels, and the ways to normalise a matrix."""

import numpy as np
from jaxtyping import Float32
from scipy import sparse
from scipy.sparse import csr_array

from trustream_core.profiles.community import blocks

TINY = 1e-12


def unit_rows(rows: Float32[np.ndarray, "rows width"]) -> Float32[np.ndarray, "rows width"]:
    """Scale each row to length 1, in place. A zero row stays zero."""
    rows /= np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows)), TINY)[:, None]
    return rows


def scaled(matrix: csr_array, rows: np.ndarray, columns: np.ndarray | None = None) -> csr_array:
    """diag(rows) @ matrix @ diag(columns), sharing the index arrays of `matrix`."""
    data = np.repeat(rows.astype(np.float32), np.diff(matrix.indptr))
    data *= matrix.data
    if columns is not None:
        data *= columns.astype(np.float32)[matrix.indices]
    return csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def row_normalised(matrix: csr_array) -> csr_array:
    """D^-1 A: multiplying by it averages over neighbours."""
    return scaled(matrix, 1 / np.maximum(matrix.sum(axis=1), TINY))


def normalised(matrix: csr_array, slack: float = 0.0) -> csr_array:
    """D^-1/2 A D^-1/2, with `slack` added to every degree."""
    scale = np.maximum(matrix.sum(axis=1) + slack, TINY) ** -0.5
    return scaled(matrix, scale, scale)


def with_similarity(links: csr_array, features: Float32[np.ndarray, "nodes width"]) -> csr_array:
    """Weigh each link by Sim(i, j) = (1 + cos(x_i, x_j)) / 2. Features are unit or zero rows."""
    sources = np.repeat(np.arange(links.shape[0], dtype=np.int32), np.diff(links.indptr))
    data = links.data.copy()
    for part in blocks(links.nnz, 8 * features.shape[1]):
        cosine = np.einsum("ij,ij->i", features[sources[part]], features[links.indices[part]])
        data[part] *= np.maximum(1 + cosine, 0) / 2
    return csr_array((data, links.indices, links.indptr), shape=links.shape)


def joint_graph(links: csr_array, labels: csr_array, associations: csr_array) -> csr_array:
    """Â of the users and then the labels, with self loops."""
    edges = sparse.block_array([[links, labels], [labels.T.tocsr(), associations]], format="csr")
    return normalised(edges + sparse.eye_array(edges.shape[0], dtype=np.float32, format="csr"))
