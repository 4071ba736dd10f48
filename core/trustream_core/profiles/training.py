"""Training the profile networks with Adam, warm-started from the last refresh's weights."""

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
PROJECTIONS = 16
FULL_EFFORT_AT = 0.3
"""The relative change in the labelled users' features that calls for a whole training run."""


class Schedule(NamedTuple):
    steps: int
    rate: float

    def shortened(self, effort: float) -> "Schedule":
        """Scale the steps and the rate by `effort`, from 0 to 1. At 0 no step is taken."""
        return Schedule(round(self.steps * max(effort, 0.1)) if effort else 0, self.rate * effort)


class WarmStart:
    """Trains named networks from their past weights, for as long as the data's change calls for.

    An array is stored as `name.network`. Those named `label_*` have a row per label.
    """

    def __init__(self, past: Weights, graph: LabelledGraph, features: Sequence[Features]) -> None:
        keys = graph.keys[graph.user_count :]
        places = {key.tobytes(): place for place, key in enumerate(past.get("keys", ()))}
        self._past = past
        self._past_rows = np.array([places.get(key.tobytes(), -1) for key in keys], int)
        summary = _summary(graph, features)
        self.weights: Weights = {"keys": keys.copy(), "label_summary": summary}
        """What to give the next refresh as its `past`."""

        before = self._past_array("label_summary", np.zeros_like(summary))
        before = np.zeros_like(summary) if before is None else before
        change = np.linalg.norm(summary - before, axis=1) / (np.linalg.norm(summary, axis=1) + TINY)
        self.effort = min(1.0, float(change.mean()) / FULL_EFFORT_AT) if len(keys) else 0.0

    def train(
        self, network: str, loss: Loss, initial: Weights, batches: Iterator[Any], full: Schedule
    ) -> Weights:
        """Train from the past weights if all of them fit, or else in full from `initial`."""
        past = {name: self._past_array(f"{name}.{network}", rows) for name, rows in initial.items()}
        warm = {name: rows for name, rows in past.items() if rows is not None}
        if len(warm) == len(initial):
            trained = descend(loss, warm, batches, full.shortened(self.effort))
        else:
            trained = descend(loss, initial, batches, full)
        self.weights |= {f"{name}.{network}": rows for name, rows in trained.items()}
        return trained

    def _past_array(self, name: str, initial: np.ndarray) -> np.ndarray | None:
        """Return the past array, with rows of `initial` for new labels. None if it does not fit."""
        past = self._past.get(name)
        if past is None or past.shape[1:] != initial.shape[1:]:
            return None
        if not name.startswith("label_"):
            return past if past.shape == initial.shape else None
        rows, known = initial.copy(), self._past_rows >= 0
        rows[known] = past[self._past_rows[known]]
        return rows


@partial(jax.jit, static_argnums=0)
def step(
    loss: Loss, weights: Parameters, moments: optax.OptState, batch: Any, rate: float
) -> tuple[Parameters, optax.OptState]:
    updates, moments = ADAM.update(jax.grad(loss)(weights, batch), moments)
    return jax.tree.map(lambda weight, update: weight - rate * update, weights, updates), moments


def descend(loss: Loss, start: Weights, batches: Iterator[Any], schedule: Schedule) -> Weights:
    """Run Adam, at a rate that falls linearly to zero."""
    weights, moments = jax.device_put(start), jax.jit(ADAM.init)(start)
    for done, batch in enumerate(islice(batches, schedule.steps)):
        rate = schedule.rate * (1 - done / schedule.steps)
        weights, moments = step(loss, weights, moments, batch, rate)
    return {name: np.asarray(weight) for name, weight in weights.items()}


def l2_penalty(weights: Parameters) -> Float[Array, ""]:
    """Return the sum of the squared weights, without the biases."""
    decayed = [weight for name, weight in weights.items() if not name.endswith("bias")]
    return optax.tree.norm(decayed, squared=True)


def random_weights(**specs: tuple[float, tuple[int, ...]]) -> Weights:
    """Draw normal weights for each (deviation, shape), the same on every call."""
    random = np.random.default_rng(0)
    return {
        name: random.normal(0, deviation, shape).astype(np.float32)
        for name, (deviation, shape) in specs.items()
    }


def _summary(graph: LabelledGraph, features: Sequence[Features]) -> np.ndarray:
    """Return random projections of each label's summed features, and its number of users.

    They move when users join or leave a label, and when those users' links or content change.
    """
    holders = graph.labels.T
    sums = np.hstack([holders @ part[: graph.user_count] for part in features])
    (projections,) = random_weights(only=(PROJECTIONS**-0.5, (sums.shape[1], PROJECTIONS))).values()
    return np.column_stack([sums @ projections, np.sqrt(holders.sum(axis=1))])
