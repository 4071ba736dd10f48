"""The one graph of users and labels that the published model convolves over."""

import numpy as np
from jaxtyping import Float32
from scipy import sparse
from scipy.sparse import csr_array

from trustream_core.profiles.matrices import blocks, normalised


def with_similarity(links: csr_array, features: Float32[np.ndarray, "nodes width"]) -> csr_array:
    """Weigh each link by Sim(i, j) = (1 + cos(x_i, x_j)) / 2. Features are unit or zero rows."""
    sources = np.repeat(np.arange(links.shape[0], dtype=np.int32), np.diff(links.indptr))
    data = links.data.copy()
    for part in blocks(links.nnz, 8 * features.shape[1]):
        cosine = np.einsum("ij,ij->i", features[sources[part]], features[links.indices[part]])
        data[part] *= np.maximum(1 + cosine, 0) / 2
    return csr_array((data, links.indices, links.indptr), shape=links.shape)


def with_self_loops(edges: csr_array) -> csr_array:
    return edges + sparse.eye_array(edges.shape[0], dtype=np.float32, format="csr")


def joint_graph(links: csr_array, labels: csr_array, associations: csr_array) -> csr_array:
    """Â of the users and then the labels."""
    edges = sparse.block_array([[links, labels], [labels.T.tocsr(), associations]], format="csr")
    return normalised(with_self_loops(edges))
