"""The threshold that would have been best for the recent links."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from trustream_core.compiled import read, write
from trustream_core.fscore import Objective, best_cut
from trustream_core.signs.config import SignConfig

BINS = 256
HORIZON = 10_000
"""A link's weight falls by a factor e over this many later links."""
PRIOR_LINKS = 16
OBJECTIVES: dict[str, Objective] = {"macro": "macro", "trust": "positive", "distrust": "negative"}


class Tracker(NamedTuple):
    histogram: Float[Array, " 2*bins"]  # distrust by p_trust, then trust
    threshold: Float[Array, ""]
    odds: Float[Array, ""]  # of trust, among the same links


def new(config: SignConfig) -> Tracker:
    """As if a few links had been predicted, evenly over the range and well calibrated."""
    p_trust = (jnp.arange(BINS, dtype=jnp.float32) + 0.5) / BINS
    histogram = jnp.concatenate([1 - p_trust, p_trust]) * PRIOR_LINKS / BINS
    return move(config, Tracker(histogram, jnp.float32(0), jnp.float32(0)), 0)


def note(
    tracker: Tracker, p_trust: Float[Array, ""], trusted: Bool[Array, ""], keep: Bool[Array, ""]
) -> Tracker:
    bin = jnp.clip(jnp.ceil(p_trust * BINS) - 1, 0, BINS - 1).astype(jnp.uint32)
    at = jnp.where(trusted, bin + BINS, bin)
    return tracker._replace(
        histogram=write(tracker.histogram, at, read(tracker.histogram, at) + keep)
    )


def move(config: SignConfig, tracker: Tracker, links: int) -> Tracker:
    """Choose the best cut, and age the histogram by the `links` noted since the last move."""
    distrust, trust = tracker.histogram.reshape(2, BINS)
    cut = best_cut(distrust, trust, OBJECTIVES[config.objective], config.beta)
    odds = (trust.sum() + 1) / (distrust.sum() + 1)
    return Tracker(tracker.histogram * (1 - links / HORIZON), cut.astype(jnp.float32) / BINS, odds)
