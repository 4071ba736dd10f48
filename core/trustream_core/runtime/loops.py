"""How a per-event loop is compiled: as one kernel, in place, and once for every batch size.

Any number of rows through a kernel that was compiled for one number.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Bool, Shaped, UInt32
from numpy.typing import DTypeLike, NDArray

from trustream_core.runtime.programs import Program

SMALL_CALL = {"xla_cpu_small_call": "true", "inlineable": "false"}
OPTIONS = {
    # A single kernel cannot call the library that XLA hands products and sums to by default.
    "xla_cpu_experimental_ynn_fusion_type": "",
    # Waking another thread takes twenty times as long as the products in these loops.
    "xla_cpu_multi_thread_eigen": False,
}

HANDFUL = 32
"""Events whose memory is touched in one fused loop, with no state to pass between them."""

Result = TypeVar("Result")
State = TypeVar("State")


def kernel(*, static: int = 0) -> Callable[[Callable[..., Result]], Program[Result]]:
    """Compile a loop whose first arguments are `static` settings, then the state that it updates.

    XLA's CPU runtime dispatches each operation of a loop body by itself, which takes longer than
    the arithmetic. A call marked as small is compiled into a single function instead. XLA has a
    flag with the same effect, but it is process-wide and too late once JAX has started.
    """

    def decorate(loop: Callable[..., Result]) -> Program[Result]:
        @functools.partial(jax.jit, static_argnums=range(static))
        def inner(*arguments: Any) -> Any:
            # Left in force, the mark would keep each nested call from being fused.
            with set_xla_metadata(**dict.fromkeys(SMALL_CALL)):
                return loop(*arguments)

        @functools.wraps(loop)
        def outer(*arguments: Any) -> Any:
            with set_xla_metadata(**SMALL_CALL):
                return inner(*arguments)

        return Program(outer, static, donate_argnums=static, compiler_options=OPTIONS)

    return decorate


def read(table: Shaped[Array, "rows *row"], at: UInt32[Array, ""]) -> Shaped[Array, "*row"]:
    return lax.dynamic_index_in_dim(table, at, keepdims=False)


def write(
    table: Shaped[Array, "rows *row"], at: UInt32[Array, ""], row: Shaped[Array, "*row"]
) -> Shaped[Array, "rows *row"]:
    """`table.at[at].set(row)` is a scatter, which cannot be part of a single kernel."""
    return lax.dynamic_update_index_in_dim(table, row, at, 0)


def each(
    step: Callable[[State, UInt32[Array, ""]], tuple[State, Shaped[Array, "*row"]]],
    state: State,
    count: UInt32[Array, ""],
    most: int,
) -> tuple[State, Shaped[Array, "most *row"]]:
    """A scan that stops after `count` steps. The other rows of its output are zero."""
    step, zero = jax.jit(step, inline=True), jnp.uint32(0)  # traced once, though used twice
    _, row = jax.eval_shape(step, state, zero)

    def body(i: Array, carry: tuple[State, Array]) -> tuple[State, Array]:
        state, row = step(carry[0], i)
        return state, write(carry[1], i, row)

    return lax.fori_loop(zero, count, body, (state, jnp.zeros((most, *row.shape), row.dtype)))


def select(
    row: Callable[[UInt32[Array, ""]], Shaped[Array, "*row"]],
    is_kept: Callable[[UInt32[Array, ""]], Bool[Array, ""]],
    count: UInt32[Array, ""],
    most: int,
) -> tuple[Shaped[Array, "most *row"], UInt32[Array, ""]]:
    """Of the rows up to `count`, those that are kept, and how many they are."""
    row, zero = jax.jit(row, inline=True), jnp.uint32(0)
    like = jax.eval_shape(row, zero)

    def body(i: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        rows, kept = carry
        return write(rows, kept, row(i)), kept + is_kept(i)

    return lax.fori_loop(zero, count, body, (jnp.zeros((most, *like.shape), like.dtype), zero))


def after_touching(
    words: Callable[[UInt32[Array, ""]], UInt32[Array, ""]],
    start: UInt32[Array, ""],
    end: UInt32[Array, ""],
) -> UInt32[Array, ""]:
    """`end`, once `words(i)` has been read for each event up to it: a prefetch, which XLA lacks.

    A loop this short keeps many cache misses in flight, where the real loop waits for each in
    turn. The minimum is always `end`, but the compiler cannot know, and so keeps the reads.
    """

    def touch(handful: Array, touched: Array) -> Array:
        events = start + HANDFUL * handful + jnp.arange(HANDFUL, dtype=jnp.uint32)
        return touched | lax.reduce_or(jax.vmap(words)(events), (0,))

    handfuls, top = (end - start + HANDFUL - 1) // HANDFUL, jnp.uint32(1 << 31)
    return jnp.minimum(end, lax.fori_loop(jnp.uint32(0), handfuls, touch, top))


def scramble(word: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """An invertible mix in which each input bit reaches every output bit (MurmurHash3's)."""
    word = (word ^ (word >> 16)) * jnp.uint32(0x85EBCA6B)
    word = (word ^ (word >> 13)) * jnp.uint32(0xC2B2AE35)
    return word ^ (word >> 16)


MAX_BATCH = 1 << 16
"""The most rows in one call. Each call has to win the GIL back, so there should be few.

The engine also sweeps at multiples of this, so another number would give other results.
"""
BLOCK = 512
"""The rows that a kernel works on together. Their memory fits the cache."""
ALIGNMENT = 64
"""JAX reads an argument where it lies if it starts at a multiple of this, and else copies it."""

Word = UInt32[Array, ""]


def aligned(*shape: int, dtype: DTypeLike = np.uint32) -> NDArray[Any]:
    """Zeros to fill in and pass to a kernel. Those of a large one take no memory until then."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % ALIGNMENT)


def padded_batches(rows: NDArray[np.uint32]) -> Iterator[tuple[NDArray[np.uint32], np.uint32]]:
    """One tray, filled again and again, with the number of its rows that are real."""
    tray = aligned(MAX_BATCH, rows.shape[1])
    for start in range(0, len(rows), MAX_BATCH):
        count = min(len(rows) - start, MAX_BATCH)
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
