"""Implicit label associations: how often two labels are found together."""

from scipy import sparse
from scipy.sparse import csr_array


def association_matrix(*label_sets: csr_array) -> csr_array:
    """P_ij = (sets that hold both i and j) / (the sum of that over all ordered pairs i != j).

    >>> association_matrix(csr_array([[1.0, 1, 0], [1, 1, 0], [0, 1, 1]])).toarray() * 6
    array([[0., 2., 0.],
           [2., 0., 1.],
           [0., 1., 0.]])
    """
    sets = sparse.vstack(label_sets, format="csr")
    together = sets.T @ sets
    together = csr_array(together - sparse.diags_array(together.diagonal()))
    return together / max(together.sum(), 1)
