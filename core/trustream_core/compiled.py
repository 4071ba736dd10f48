"""How a per-event loop is compiled: as one kernel, in place, and once for every batch size."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Bool, Shaped, UInt32

from trustream_core.programs import Program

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
