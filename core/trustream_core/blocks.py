"""Any number of rows through a kernel that was compiled for one number."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

BLOCK = 2048
"""Events in one call of a kernel. A shorter batch is padded, and says how many are real."""
ALIGNMENT = 64
"""JAX reads an argument where it lies if it starts at a multiple of this, and else copies it."""


def aligned(*shape: int, dtype: DTypeLike = np.uint32) -> NDArray[Any]:
    """Zeros to fill in and pass to a kernel. Those of a large one take no memory until then."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % ALIGNMENT)


def blocks(rows: NDArray[np.uint32]) -> Iterator[tuple[NDArray[np.uint32], np.uint32]]:
    """One block, filled again and again, with the number of its rows that are real."""
    block = aligned(BLOCK, rows.shape[1])
    for start in range(0, len(rows), BLOCK):
        count = min(len(rows) - start, BLOCK)
        block[:count] = rows[start : start + count]
        yield block, np.uint32(count)


def joined(outputs: Sequence[ArrayLike], count: int, dtype: np.dtype[np.void]) -> NDArray[np.void]:
    """The first `count` rows of these blocks. NumPy would give up the GIL for each one."""
    rows = [np.asarray(block)[: count - i * BLOCK].data for i, block in enumerate(outputs)]
    return np.frombuffer(b"".join(rows), dtype)
