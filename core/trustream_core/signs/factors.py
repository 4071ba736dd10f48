"""Max-norm logistic matrix completion: the part that both sign models share."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt32

from trustream_core.runtime.loops import scramble

Row = Float[Array, " rank"]


def noise(seed: UInt32[Array, ""], size: int) -> Float[Array, " size"]:
    """Return values uniform in [-1, 1], the same on any machine and release. Seed 0 gives zeros."""
    bits = scramble(seed + scramble(jnp.arange(size, dtype=jnp.uint32)))
    return jnp.where(seed == 0, 0, bits.astype(jnp.float32) / 2.0**31 - 1)


def new_row(rank: int, radius: float, norm: float, spread: float, seed: UInt32[Array, ""]) -> Row:
    """Return a row near one positive vector of length `norm` that all users share.

    Around zero, a row would learn nothing from a stranger, because its gradient is their row.
    """
    return project((norm + spread * noise(seed, rank)) / rank**0.5, radius)


def project(row: Row, radius: float) -> Row:
    """Return the nearest point of the max-norm ball."""
    return row * jnp.minimum(1.0, radius * jax.lax.rsqrt(jnp.sum(row * row)))


def gradient(score: Float[Array, "*n"], sign: Float[Array, "*n"]) -> Float[Array, "*n"]:
    """Return the derivative of the loss log(1 + exp(-sign * score)) by the score."""
    return -sign * jax.nn.sigmoid(-sign * score)


def descend(row: Row, other: Row, step: Float[Array, ""], radius: float) -> Row:
    """Take one projected gradient step. `step` is the step size times the gradient."""
    return project(row - step * other, radius)
