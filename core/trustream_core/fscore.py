"""The cut of a score histogram that gives the best F-score."""

from typing import Literal

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Objective = Literal["macro", "positive", "negative"]


def f_scores(
    negatives: Float[Array, "*batch bins"],
    positives: Float[Array, "*batch bins"],
    objective: Objective,
    beta: float = 1.0,
) -> Float[Array, "*batch bins"]:
    """For each k, the objective when the bins from k upwards are called positive."""
    missed = jnp.cumsum(positives, axis=-1) - positives
    refused = jnp.cumsum(negatives, axis=-1) - negatives
    found = positives.sum(axis=-1, keepdims=True) - missed
    false_alarms = negatives.sum(axis=-1, keepdims=True) - refused

    def f_beta(hits: Array, misses: Array, wrong: Array) -> Array:
        weighted = (1 + beta**2) * hits
        return weighted / jnp.maximum(weighted + beta**2 * misses + wrong, 1e-30)

    positive = f_beta(found, missed, false_alarms)
    negative = f_beta(refused, false_alarms, missed)
    scores = {"positive": positive, "negative": negative, "macro": (positive + negative) / 2}
    return scores[objective]


def best_cut(
    negatives: Float[Array, "*batch bins"],
    positives: Float[Array, "*batch bins"],
    objective: Objective,
    beta: float = 1.0,
) -> Int[Array, "*batch"]:
    """The lowest bin to call positive. Among equally good cuts, the middle one.

    >>> int(best_cut(jnp.array([9.0, 0, 0, 0, 0]), jnp.array([0.0, 0, 0, 4, 4]), "macro"))
    2
    """
    scores = f_scores(negatives, positives, objective, beta)
    ties = jnp.cumsum(scores == scores.max(axis=-1, keepdims=True), axis=-1)
    return jnp.argmax(2 * ties >= ties[..., -1:], axis=-1)
