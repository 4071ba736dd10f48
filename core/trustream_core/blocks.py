"""Any number of rows through a kernel that was compiled for one number."""

import math
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, UInt32
from numpy.typing import DTypeLike, NDArray

TRAY = 1 << 16
"""The most rows in one call. Each call has to win the GIL back, so there should be few.

The engine also sweeps at multiples of this, so another number would give other results.
"""
BLOCK = 512
"""The rows that a kernel works on together. Their memory fits the cache."""
ALIGNMENT = 64
"""JAX reads an argument where it lies if it starts at a multiple of this, and else copies it."""

Word = UInt32[Array, ""]
State = TypeVar("State")


def aligned(*shape: int, dtype: DTypeLike = np.uint32) -> NDArray[Any]:
    """Zeros to fill in and pass to a kernel. Those of a large one take no memory until then."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % ALIGNMENT)


def trays(rows: NDArray[np.uint32]) -> Iterator[tuple[NDArray[np.uint32], np.uint32]]:
    """One tray, filled again and again, with the number of its rows that are real."""
    tray = aligned(TRAY, rows.shape[1])
    for start in range(0, len(rows), TRAY):
        count = min(len(rows) - start, TRAY)
        tray[:count] = rows[start : start + count]
        yield tray, np.uint32(count)


def in_blocks(
    run: Callable[[State, Word, Word], tuple[State, UInt32[Array, "block words"]]],
    state: State,
    output: UInt32[Array, "tray words"],
    count: Word,
) -> tuple[State, UInt32[Array, "tray words"]]:
    """`run` is given each block's start and size. Its rows replace those of `output`.

    The output is the last call's, so that a call for one row need not clear a whole tray.
    """

    def body(block: Word, carry: tuple[State, Array]) -> tuple[State, Array]:
        start = block * BLOCK
        state, rows = run(carry[0], start, jnp.minimum(count - start, BLOCK))
        return state, lax.dynamic_update_slice_in_dim(carry[1], rows, start, 0)

    return lax.fori_loop(jnp.uint32(0), (count + BLOCK - 1) // BLOCK, body, (state, output))


def block_of(rows: UInt32[Array, "tray words"], start: Word) -> UInt32[Array, "block words"]:
    return lax.dynamic_slice_in_dim(rows, start, BLOCK)


def copied(output: Array, count: int, dtype: np.dtype[np.void]) -> NDArray[np.void]:
    """The first rows, which the next call will overwrite. NumPy's copy would give up the GIL."""
    return np.frombuffer(bytes(np.asarray(output)[:count].data), dtype)
