"""The parts that per-event loops are written with, so that each compiles to one kernel.

A kernel is compiled for buffers of `MAX_BATCH` rows, and is told how many of them are in use.
"""

from collections.abc import Callable, Iterator
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Shaped, UInt32
from numpy.typing import NDArray

from trustream_core.runtime.allocation import aligned as aligned
from trustream_core.runtime.programs import Kernel

MAX_BATCH = 1 << 16
"""The most rows in one call. Each call has to win the GIL back, so there should be few.

The engine also sweeps at multiples of this, so another number would give other results.
"""
BLOCK = 512
"""The rows that a kernel works on together. Their memory fits the cache."""
PREFETCH_GROUP = 32
"""Events whose memory is read in one fused loop, with no state to pass between them."""

Word = UInt32[Array, ""]
Result = TypeVar("Result")
State = TypeVar("State")


def kernel(*, static: int = 0) -> Callable[[Callable[..., Result]], Kernel[Result]]:
    """Compile a loop whose arguments are `static` settings, the state it updates, then inputs."""
    return lambda loop: Kernel(loop, static)


def read(table: Shaped[Array, "rows *row"], at: Word) -> Shaped[Array, "*row"]:
    """Return `table[at]`. An index past the end reads the last row."""
    return lax.dynamic_index_in_dim(table, at, keepdims=False)


def write(
    table: Shaped[Array, "rows *row"], at: Word, row: Shaped[Array, "*row"]
) -> Shaped[Array, "rows *row"]:
    """Replace one row. `table.at[at].set(row)` is a scatter, which a single kernel cannot hold."""
    return lax.dynamic_update_index_in_dim(table, row, at, 0)


def each(
    step: Callable[[State, Word], tuple[State, Shaped[Array, "*row"]]],
    state: State,
    count: Word,
    most: int,
) -> tuple[State, Shaped[Array, "most *row"]]:
    """Scan `step` over the indices up to `count`. The other rows of the output are zero."""
    step, zero = jax.jit(step, inline=True), jnp.uint32(0)  # traced once, though used twice
    _, row = jax.eval_shape(step, state, zero)

    def body(i: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        state, row = step(carry[0], i)
        return state, write(carry[1], i, row)

    return lax.fori_loop(zero, count, body, (state, jnp.zeros((most, *row.shape), row.dtype)))


def select(
    row: Callable[[Word], Shaped[Array, "*row"]],
    is_kept: Callable[[Word], Bool[Array, ""]],
    count: Word,
    most: int,
) -> tuple[Shaped[Array, "most *row"], Word]:
    """Return the rows up to `count` that are kept, moved to the front, and their number."""
    row, zero = jax.jit(row, inline=True), jnp.uint32(0)
    like = jax.eval_shape(row, zero)

    def body(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        rows, kept = carry
        return write(rows, kept, row(i)), kept + is_kept(i)

    return lax.fori_loop(zero, count, body, (jnp.zeros((most, *like.shape), like.dtype), zero))


def after_touching(
    words: Callable[[Word], Word],
    start: Word,
    end: Word,
) -> Word:
    """Prefetch, which XLA cannot: read `words(i)` from `start` to `end`, and return `end`.

    A loop this short keeps many cache misses in flight, where the real loop waits for each in
    turn. The minimum is always `end`, but the compiler cannot know, and so keeps the reads.
    """

    def touch(group: Array, touched: Array) -> Array:
        events = start + PREFETCH_GROUP * group + jnp.arange(PREFETCH_GROUP, dtype=jnp.uint32)
        return touched | lax.reduce_or(jax.vmap(words)(events), (0,))

    groups, top = (end - start + PREFETCH_GROUP - 1) // PREFETCH_GROUP, jnp.uint32(1 << 31)
    return jnp.minimum(end, lax.fori_loop(jnp.uint32(0), groups, touch, top))


def scramble(word: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """Hash a word with MurmurHash3's finalizer, which is invertible and mixes every bit."""
    word = (word ^ (word >> 16)) * jnp.uint32(0x85EBCA6B)
    word = (word ^ (word >> 13)) * jnp.uint32(0xC2B2AE35)
    return word ^ (word >> 16)


def padded_batches(rows: NDArray[np.uint32]) -> Iterator[tuple[NDArray[np.uint32], np.uint32]]:
    """Yield one buffer, refilled with each batch of `rows`, and the number of rows in use."""
    buffer = aligned(MAX_BATCH, rows.shape[1])
    for start in range(0, len(rows), MAX_BATCH):
        count = min(len(rows) - start, MAX_BATCH)
        buffer[:count] = rows[start : start + count]
        yield buffer, np.uint32(count)


def in_blocks(
    run: Callable[[State, Word, Word], tuple[State, UInt32[Array, "block words"]]],
    state: State,
    output: UInt32[Array, "batch words"],
    count: Word,
) -> tuple[State, UInt32[Array, "batch words"]]:
    """Call `run` with each block's start and size, and write its rows over those of `output`.

    The output is the last call's, so that a call for one row need not clear a whole buffer.
    """

    def body(block: Word, carry: tuple[State, Array]) -> tuple[State, Array]:
        start = block * BLOCK
        state, rows = run(carry[0], start, jnp.minimum(count - start, BLOCK))
        return state, lax.dynamic_update_slice_in_dim(carry[1], rows, start, 0)

    return lax.fori_loop(jnp.uint32(0), (count + BLOCK - 1) // BLOCK, body, (state, output))


def block_of(rows: UInt32[Array, "batch words"], start: Word) -> UInt32[Array, "block words"]:
    """Return the block of `rows` that begins at `start`."""
    return lax.dynamic_slice_in_dim(rows, start, BLOCK)


def copied(output: Array, count: int, dtype: np.dtype[np.void]) -> NDArray[np.void]:
    """Copy the first rows before the next call overwrites them. NumPy would give up the GIL."""
    return np.frombuffer(bytes(np.asarray(output)[:count].data), dtype)
