"""Implicit label associations: how often two labels are found together."""

from scipy import sparse
from scipy.sparse import csr_array

from trustream_core.profiles.matrices import row_normalised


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


def associates(*label_sets: csr_array) -> csr_array:
    """P with rows that sum to 1: as published, it is too faint beside a label's other edges.

    Each source of sets has an equal say, so a million users cannot drown the operator's few.
    """
    return row_normalised(sum(row_normalised(association_matrix(sets)) for sets in label_sets))
