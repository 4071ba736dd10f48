"""Max-norm logistic matrix completion: the part that both sign models share."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt32

from trustream_core.compiled import scramble

Row = Float[Array, " rank"]

START_NORM = 1.5
NOISE_NORM = 0.1


def new_row(rank: int, radius: float, seed: UInt32[Array, ""]) -> Row:
    """Near one positive vector that all users share. Seed 0 gives that vector itself.

    Around zero, a row would learn nothing from a stranger, because its gradient is their row.
    """
    bits = scramble(seed + scramble(jnp.arange(rank, dtype=jnp.uint32)))
    noise = jnp.where(seed == 0, 0.0, bits / 2.0**31 - 1)
    return project((START_NORM + NOISE_NORM * noise) / rank**0.5, radius)


def project(row: Row, radius: float) -> Row:
    """The nearest point of the max-norm ball."""
    return row * jnp.minimum(1.0, radius * jax.lax.rsqrt(jnp.sum(row * row)))


def slope(score: Float[Array, ""], sign: Float[Array, ""]) -> Float[Array, ""]:
    """The derivative of the loss log(1 + exp(-sign * score)) by the score."""
    return -sign * jax.nn.sigmoid(-sign * score)


def descend(row: Row, other: Row, step: Float[Array, ""], radius: float) -> Row:
    """One projected gradient step. `step` is the step size times the slope."""
    return project(row - step * other, radius)
