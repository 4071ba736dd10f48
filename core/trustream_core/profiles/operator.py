"""A sparse product that is as quick backwards as forwards."""

from typing import NamedTuple

import jax
from jax.experimental.sparse import BCSR
from jaxtyping import Array, Float
from scipy.sparse import csr_array


class Operator(NamedTuple):
    """A constant sparse matrix. JAX's own gradient scatters, so the transpose is stored."""

    forward: BCSR
    backward: BCSR


def operator(matrix: csr_array) -> Operator:
    return Operator(BCSR.from_scipy_sparse(matrix), BCSR.from_scipy_sparse(matrix.T.tocsr()))


@jax.custom_vjp
def product(matrix: Operator, dense: Float[Array, "columns width"]) -> Float[Array, "rows width"]:
    return matrix.forward @ dense


product.defvjp(
    lambda matrix, dense: (product(matrix, dense), matrix),
    lambda matrix, cotangent: (None, matrix.backward @ cotangent),
)
