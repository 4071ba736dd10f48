"""A sparse product that is as quick backwards as forwards."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int
from scipy.sparse import csr_array

from trustream_core.runtime.fallbacks import JaxFeature, with_fallback


class SparseMatrix(NamedTuple):
    """A constant sparse matrix. JAX's own gradient scatters, so the transpose is stored."""

    forward: Any
    backward: Any


def sparse_matrix(matrix: csr_array) -> SparseMatrix:
    return SparseMatrix(_for_jax(matrix), _for_jax(matrix.T.tocsr()))


@jax.custom_vjp
def product(
    matrix: SparseMatrix, dense: Float[Array, "columns width"]
) -> Float[Array, "rows width"]:
    """Return `matrix @ dense`. Only `dense` has a gradient."""
    return matrix.forward @ dense


product.defvjp(
    lambda matrix, dense: (product(matrix, dense), matrix),
    lambda matrix, cotangent: (None, matrix.backward @ cotangent),
)


class _PlainCsr(NamedTuple):
    data: Float[Array, " entries"]
    indices: Int[Array, " entries"]
    indptr: Int[Array, " rows+1"]

    def __matmul__(self, dense: Float[Array, "columns width"]) -> Float[Array, "rows width"]:
        count, lengths = len(self.indptr) - 1, jnp.diff(self.indptr)
        rows = jnp.repeat(jnp.arange(count), lengths, total_repeat_length=len(self.data))
        return jax.ops.segment_sum(self.data[:, None] * dense[self.indices], rows, count)


def _for_jax(matrix: csr_array) -> Any:
    def bcsr() -> Any:
        from jax.experimental.sparse import BCSR

        return BCSR.from_scipy_sparse(matrix)

    return with_fallback(
        JaxFeature.SPARSE, bcsr, lambda: _PlainCsr(matrix.data, matrix.indices, matrix.indptr)
    )
