"""Any number of events through a kernel that was compiled for one number."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

BLOCK = 4096
"""Events in one call of a kernel. A shorter batch is padded, and says how many are real."""
ALIGNMENT = 64
"""JAX reads an argument where it lies if it starts at a multiple of this, and else copies it."""

State = TypeVar("State")
Columns = Sequence[NDArray[Any]]
"""Whole numbers with an entry for each event: a word, or a row of them."""


def blocks(columns: Columns) -> Iterator[tuple[NDArray[np.uint32], np.uint32]]:
    """At least one block of the columns side by side, each with its number of real events."""
    parts = [column[:, None] if column.ndim == 1 else column for column in columns]
    count, width = len(parts[0]), sum(part.shape[1] for part in parts)
    shape = count + BLOCK, width
    memory = np.empty(4 * shape[0] * width + ALIGNMENT, np.uint8)
    events = np.ndarray(shape, np.uint32, memory, -memory.ctypes.data % ALIGNMENT)
    np.concatenate(parts, axis=1, out=events[:count], casting="unsafe")
    events[count] = 0  # a kernel may look one event ahead
    for start in range(0, max(count, 1), BLOCK):
        yield events[start : start + BLOCK], np.uint32(min(count - start, BLOCK))


def in_blocks(
    loop: Callable[..., tuple[State, Array]], state: State, columns: Columns, *constants: int
) -> tuple[State, Callable[[], NDArray[np.uint32]]]:
    """Start a kernel on events. Returns the state, and what waits for [answers, events] words."""
    outputs, events = [], len(columns[0])
    for block, count in blocks(columns):
        state, output = loop(state, block, count, *map(np.uint32, constants))
        outputs.append(output)
    return state, lambda: np.concatenate(outputs)[:events].T
