"""Gradient descent, for every network here."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, Float

from trustream_core.profiles.community import Weights

Parameters = dict[str, Array]
Loss = Callable[[Parameters, Any], Float[Array, ""]]
ADAM = optax.scale_by_adam()


class Schedule(NamedTuple):
    steps: int
    rate: float

    def eased(self, effort: float) -> "Schedule":
        """Shorter and gentler, for a start that is nearly right. No effort takes no step."""
        return Schedule(round(self.steps * max(effort, 0.1)) if effort else 0, self.rate * effort)


@partial(jax.jit, static_argnums=0)
def step(
    loss: Loss, weights: Parameters, moments: optax.OptState, batch: Any, rate: float
) -> tuple[Parameters, optax.OptState]:
    direction, moments = ADAM.update(jax.grad(loss)(weights, batch), moments)
    return jax.tree.map(lambda weight, way: weight - rate * way, weights, direction), moments


def descend(loss: Loss, start: Weights, batches: Iterator[Any], schedule: Schedule) -> Weights:
    """Adam, at a rate that falls to zero."""
    weights, moments = jax.device_put(start), jax.jit(ADAM.init)(start)
    for done, batch in enumerate(islice(batches, schedule.steps)):
        rate = schedule.rate * (1 - done / schedule.steps)
        weights, moments = step(loss, weights, moments, batch, rate)
    return {name: np.asarray(weight) for name, weight in weights.items()}


def squared_size(weights: Parameters) -> Float[Array, ""]:
    """What weight decay shrinks: everything but the biases."""
    decayed = [weight for name, weight in weights.items() if not name.endswith("bias")]
    return optax.tree.norm(decayed, squared=True)


def random_weights(**spreads: tuple[float, tuple[int, ...]]) -> Weights:
    """Normal weights of each deviation and shape, the same on every call."""
    random = np.random.default_rng(0)
    return {
        name: random.normal(0, deviation, shape).astype(np.float32)
        for name, (deviation, shape) in spreads.items()
    }
