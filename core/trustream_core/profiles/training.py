"""Gradient descent, for every network here.

The warm start: the last refresh's weights, and how much they need to move.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jaxtyping import Array, Float

from trustream_core.profiles.data import LabelledGraph, Weights
from trustream_core.profiles.features import Features
from trustream_core.profiles.matrices import TINY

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


PROBES = 16
FULL_EFFORT_AT = 0.3
"""The relative change in the labelled users' features that calls for a whole training run."""


class WarmStart:
    """Trains named networks from where they were. Arrays named `label_*` have a row per label."""

    def __init__(
        self, past: Weights, community: LabelledGraph, features: Sequence[Features]
    ) -> None:
        keys = community.keys[community.user_count :]
        places = {key.tobytes(): place for place, key in enumerate(past.get("keys", ()))}
        self._past = past
        self._places = np.array([places.get(key.tobytes(), -1) for key in keys], int)
        summary = _summary(community, features)
        self.weights: Weights = {"keys": keys.copy(), "label_summary": summary}
        """What to give the next refresh as its `past`."""

        before = self._recalled("label_summary", np.zeros_like(summary))
        before = np.zeros_like(summary) if before is None else before
        change = np.linalg.norm(summary - before, axis=1) / (np.linalg.norm(summary, axis=1) + TINY)
        self.effort = min(1.0, float(change.mean()) / FULL_EFFORT_AT) if len(keys) else 0.0

    def train(
        self, network: str, loss: Loss, fresh: Weights, batches: Iterator[Any], full: Schedule
    ) -> Weights:
        start = {name: self._recalled(f"{name}.{network}", rows) for name, rows in fresh.items()}
        warm = {name: rows for name, rows in start.items() if rows is not None}
        if len(warm) == len(fresh):
            trained = descend(loss, warm, batches, full.eased(self.effort))
        else:
            trained = descend(loss, fresh, batches, full)
        self.weights |= {f"{name}.{network}": rows for name, rows in trained.items()}
        return trained

    def _recalled(self, name: str, fresh: np.ndarray) -> np.ndarray | None:
        """The past array, with rows of `fresh` for new labels. None if it no longer fits."""
        past = self._past.get(name)
        if past is None or past.shape[1:] != fresh.shape[1:]:
            return None
        if not name.startswith("label_"):
            return past if past.shape == fresh.shape else None
        rows, known = fresh.copy(), self._places >= 0
        rows[known] = past[self._places[known]]
        return rows


def _summary(community: LabelledGraph, features: Sequence[Features]) -> np.ndarray:
    """A few random projections of each label's summed features, and its number of users.

    They move when users join or leave a label, and when those users' links or content change.
    """
    holders = community.labels.T
    sums = np.hstack([holders @ part[: community.user_count] for part in features])
    probes = random_weights(probes=(PROBES**-0.5, (sums.shape[1], PROBES)))["probes"]
    return np.column_stack([sums @ probes, np.sqrt(holders.sum(axis=1))])
