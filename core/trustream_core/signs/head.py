"""A small network that corrects the factors' score, trained online on the latest links."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Bool, Float, UInt32

from trustream_core.runtime.loops import scramble, write
from trustream_core.signs.factors import noise, slope

HIDDEN = 32
PERIOD = 64
"""Links in one training step."""
MEMORY = 4096
"""Links kept for rehearsal."""
REHEARSALS = 3
YOUTH = 1 << 17
"""Until this many links, each step is followed by some on older links. Later they add nothing."""


class Weights(NamedTuple):
    hidden: Float[Array, "features hidden"]
    output: Float[Array, " hidden"]
    direct: Float[Array, " features"]


class Head(NamedTuple):
    weights: Weights
    optimiser: optax.OptState
    examples: Float[Array, "memory features+2"]  # a ring of features, base score and sign
    next: UInt32[Array, ""]  # the example to overwrite
    untrained: UInt32[Array, ""]
    age: UInt32[Array, ""]  # links trained on, up to `YOUTH`


def _rate(steps: Array) -> Array:
    """It settles, but never so far that the head stops following change."""
    return jnp.maximum(0.002, 0.008 * lax.rsqrt(1 + steps.astype(jnp.float32) / 300))


# A large epsilon keeps the weights of features that are seldom active from wandering.
OPTIMISER = optax.adamw(_rate, b1=0.7, b2=0.99, eps=1e-3, weight_decay=0.005)


def new(features: int) -> Head:
    """A head that corrects nothing yet."""
    hidden = (
        noise(jnp.uint32(1), features * HIDDEN).reshape(features, HIDDEN) * (3 / features) ** 0.5
    )
    weights = Weights(hidden, jnp.zeros(HIDDEN, jnp.float32), jnp.zeros(features, jnp.float32))
    examples = jnp.zeros((MEMORY + 1, features + 2), jnp.float32)
    return Head(weights, OPTIMISER.init(weights), examples, *jnp.zeros(3, jnp.uint32))


def correction(weights: Weights, x: Float[Array, "*links features"]) -> Float[Array, "*links"]:
    return jax.nn.relu(x @ weights.hidden) @ weights.output + x @ weights.direct


def gradient(
    weights: Weights,
    x: Float[Array, "links features"],
    score: Float[Array, " links"],
    sign: Float[Array, " links"],
) -> Weights:
    """Of the mean logistic loss. `jax.grad` yields a product that XLA runs twenty times slower."""
    hidden = jax.nn.relu(x @ weights.hidden)
    slopes = slope(score + correction(weights, x), sign) / len(x)
    inward = jnp.where(hidden > 0, slopes[:, None] * weights.output, 0)
    return Weights(x.T @ inward, slopes @ hidden, slopes @ x)


def note(
    head: Head,
    x: Float[Array, " features"],
    score: Float[Array, ""],
    sign: Float[Array, ""],
    keep: Bool[Array, ""],
) -> Head:
    """Remember a link for training. One that is not kept goes to a spare row, as zeros."""
    example = jnp.where(keep, jnp.concatenate([x, jnp.stack([score, sign])]), 0)
    return head._replace(
        examples=write(head.examples, jnp.where(keep, head.next, MEMORY), example),
        next=(head.next + keep) % MEMORY,
        untrained=head.untrained + keep,
    )


def train(head: Head) -> Head:
    """One step on the last `PERIOD` links."""
    age = jnp.minimum(head.age + PERIOD, YOUTH)

    def step(i: Array, learned: tuple[Weights, optax.OptState]) -> tuple[Weights, optax.OptState]:
        weights, optimiser = learned
        older = scramble(age + i) % (jnp.minimum(age, MEMORY) - PERIOD + 1)
        start = jnp.where(i == 0, (head.next - PERIOD) % MEMORY, older)
        examples = lax.dynamic_slice_in_dim(head.examples, start, PERIOD)
        x, score, sign = examples[:, :-2], examples[:, -2], examples[:, -1]
        updates, optimiser = OPTIMISER.update(gradient(weights, x, score, sign), optimiser, weights)
        return optax.apply_updates(weights, updates), optimiser

    steps = jnp.where(age < YOUTH, jnp.uint32(1 + REHEARSALS), jnp.uint32(1))
    weights, optimiser = lax.fori_loop(jnp.uint32(0), steps, step, (head.weights, head.optimiser))
    return head._replace(weights=weights, optimiser=optimiser, untrained=jnp.uint32(0), age=age)
