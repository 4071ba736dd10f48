"""A small network that corrects the factors' score, trained online on the latest links."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Bool, Float, Int, UInt32

from trustream_core.runtime.loops import scramble, write
from trustream_core.signs import factors

HIDDEN = 32
PERIOD = 64
"""Links in one training step."""
BUFFER = 4096
"""Links in the replay buffer."""
REPLAY_STEPS = 3
WARM_UP = 1 << 17
"""Until this many links, each step is followed by some on older links. Later they add nothing."""
WEIGHT_DECAY = 0.005
# A large epsilon keeps the weights of features that are seldom active from wandering.
ADAM = optax.scale_by_adam(b1=0.7, b2=0.99, eps=1e-3)


class Weights(NamedTuple):
    hidden: Float[Array, "features hidden"]
    output: Float[Array, " hidden"]
    direct: Float[Array, " features"]


class Adam(NamedTuple):
    """Adam's state under names of our own, so that what is stored does not depend on optax."""

    steps: Int[Array, ""]
    mu: Weights
    nu: Weights


class Head(NamedTuple):
    weights: Weights
    adam: Adam
    examples: Float[Array, "buffer features+2"]  # the replay buffer: features, score and sign
    next: UInt32[Array, ""]  # the example to overwrite
    untrained: UInt32[Array, ""]
    trained: UInt32[Array, ""]  # links trained on, up to `WARM_UP`


def new(features: int) -> Head:
    """Return a head that corrects nothing yet."""
    hidden = factors.noise(jnp.uint32(1), features * HIDDEN) * (3 / features) ** 0.5
    output, direct = jnp.zeros(HIDDEN, jnp.float32), jnp.zeros(features, jnp.float32)
    weights = Weights(hidden.reshape(features, HIDDEN), output, direct)
    examples = jnp.zeros((BUFFER + 1, features + 2), jnp.float32)
    adam = Adam(jnp.int32(0), *jax.tree.map(jnp.zeros_like, (weights, weights)))
    return Head(weights, adam, examples, *jnp.zeros(3, jnp.uint32))


def correction(weights: Weights, x: Float[Array, "*links features"]) -> Float[Array, "*links"]:
    return jax.nn.relu(x @ weights.hidden) @ weights.output + x @ weights.direct


def gradient(
    weights: Weights,
    x: Float[Array, "links features"],
    score: Float[Array, " links"],
    sign: Float[Array, " links"],
) -> Weights:
    """Return the gradient of the mean logistic loss. XLA runs `jax.grad`'s twenty times slower."""
    hidden = jax.nn.relu(x @ weights.hidden)
    by_score = factors.gradient(score + correction(weights, x), sign) / len(x)
    by_hidden = jnp.where(hidden > 0, by_score[:, None] * weights.output, 0)
    return Weights(x.T @ by_hidden, by_score @ hidden, by_score @ x)


def add_example(
    head: Head, x: Float[Array, " features"], score: Array, sign: Array, keep: Bool[Array, ""]
) -> Head:
    """Put a link in the replay buffer. One that is not kept goes to a spare row, as zeros."""
    example = jnp.where(keep, jnp.concatenate([x, jnp.stack([score, sign])]), 0)
    return head._replace(
        examples=write(head.examples, jnp.where(keep, head.next, BUFFER), example),
        next=(head.next + keep) % BUFFER,
        untrained=head.untrained + keep,
    )


def train(head: Head) -> Head:
    """Take an AdamW step on the last `PERIOD` links, and during warm-up some on older ones."""
    trained = jnp.minimum(head.trained + PERIOD, WARM_UP)

    def step(i: Array, learned: tuple[Weights, Adam]) -> tuple[Weights, Adam]:
        weights, adam = learned
        older = scramble(trained + i) % (jnp.minimum(trained, BUFFER) - PERIOD + 1)
        start = jnp.where(i == 0, (head.next - PERIOD) % BUFFER, older)
        examples = lax.dynamic_slice_in_dim(head.examples, start, PERIOD)
        gradients = gradient(weights, examples[:, :-2], examples[:, -2], examples[:, -1])
        state = optax.ScaleByAdamState(count=adam.steps, mu=adam.mu, nu=adam.nu)
        updates, state = ADAM.update(gradients, state)
        # The rate settles, but never so far that the head stops following change.
        rate = jnp.maximum(0.002, 0.008 * lax.rsqrt(1 + adam.steps.astype(jnp.float32) / 300))
        weights = jax.tree.map(lambda w, u: w + -rate * (u + WEIGHT_DECAY * w), weights, updates)
        return weights, Adam(state.count, state.mu, state.nu)

    steps = jnp.where(trained < WARM_UP, jnp.uint32(1 + REPLAY_STEPS), jnp.uint32(1))
    weights, adam = lax.fori_loop(jnp.uint32(0), steps, step, (head.weights, head.adam))
    return head._replace(weights=weights, adam=adam, untrained=jnp.uint32(0), trained=trained)
