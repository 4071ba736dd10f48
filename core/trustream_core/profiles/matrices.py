"""Matrix helpers that copy as little as they can, and the label association matrix."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import call
from typing import TypeVar

import numpy as np
from jaxtyping import Float
from scipy import sparse
from scipy.sparse import csr_array

TINY = 1e-12
MOST_THREADS = 4
"""Each holds arrays as long as the population, so more would make memory depend on the machine."""
T = TypeVar("T")
Factors = Sequence[csr_array | np.ndarray]
"""A matrix that is kept as a product, because the product itself would be too large."""


def blocks(count: int, width: int, cells: int = 1 << 21) -> Iterator[slice]:
    """Cut `count` rows into slices that are small enough to copy.

    >>> list(blocks(5, width=2, cells=6))
    [slice(0, 3, None), slice(3, 5, None)]
    """
    size = max(1, cells // max(width, 1))
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def times(factors: Factors, dense: np.ndarray) -> np.ndarray:
    """Return F @ dense, where F is the product of the factors."""
    for factor in reversed(factors):
        dense = factor @ dense
    return dense


def transposed(factors: Factors) -> Factors:
    return [factor.T for factor in reversed(factors)]


def transform_columns(multiply: Callable[[np.ndarray], np.ndarray], dense: np.ndarray) -> None:
    """Replace `dense` by `multiply(dense)`, a few columns at a time.

    A sparse product reads rows at random, and is quickest when a row is one cache line.
    """

    def transform(strip: slice) -> None:
        dense[:, strip] = multiply(np.ascontiguousarray(dense[:, strip]))

    in_parallel(partial(transform, strip) for strip in blocks(dense.shape[1], 1, cells=16))


def in_parallel(jobs: Iterable[Callable[[], T]]) -> list[T]:
    """Run the jobs in threads. SciPy's sparse products use one core each, and release the GIL."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS)) as pool:
        return list(pool.map(call, jobs))


def squared_lengths(rows: Float[np.ndarray, "rows width"]) -> Float[np.ndarray, "rows 1"]:
    return np.einsum("ij,ij->i", rows, rows)[:, None]


def unit_rows(rows: Float[np.ndarray, "rows width"]) -> Float[np.ndarray, "rows width"]:
    """Scale each row to length 1, in place. A zero row stays zero."""
    rows /= np.maximum(np.sqrt(squared_lengths(rows)), TINY)
    return rows


def scaled(matrix: csr_array, rows: np.ndarray, columns: np.ndarray | None = None) -> csr_array:
    """Return diag(rows) @ matrix @ diag(columns), sharing the index arrays of `matrix`."""
    data = np.repeat(rows.astype(np.float32), np.diff(matrix.indptr))
    data *= matrix.data
    if columns is not None:
        data *= columns.astype(np.float32)[matrix.indices]
    return csr_array((data, matrix.indices, matrix.indptr), shape=matrix.shape)


def row_normalised(matrix: csr_array) -> csr_array:
    """Return D^-1 A. Multiplying by it averages over neighbours."""
    return scaled(matrix, 1 / np.maximum(matrix.sum(axis=1), TINY))


def normalised(matrix: csr_array, regulariser: float = 0.0) -> csr_array:
    """Return D^-1/2 A D^-1/2, with `regulariser` added to every degree."""
    scale = np.maximum(matrix.sum(axis=1) + regulariser, TINY) ** -0.5
    return scaled(matrix, scale, scale)


def with_self_loops(edges: csr_array) -> csr_array:
    return edges + sparse.eye_array(edges.shape[0], dtype=np.float32, format="csr")


def association_matrix(*label_sets: csr_array) -> csr_array:
    """Return P, where P_ij = (sets that hold i and j) / (the sum of that over all i != j).

    >>> association_matrix(csr_array([[1.0, 1, 0], [1, 1, 0], [0, 1, 1]])).toarray() * 6
    array([[0., 2., 0.],
           [2., 0., 1.],
           [0., 1., 0.]])
    """
    sets = sparse.vstack(label_sets, format="csr")
    together = sets.T @ sets
    together = csr_array(together - sparse.diags_array(together.diagonal()))
    return together / max(together.sum(), 1)


def normalised_associations(*label_sets: csr_array) -> csr_array:
    """Return P with rows that sum to 1. The paper's P is tiny beside a label's other edges.

    Each source of sets has equal weight, so a million users cannot outweigh the operator's few.
    """
    return row_normalised(sum(row_normalised(association_matrix(sets)) for sets in label_sets))
