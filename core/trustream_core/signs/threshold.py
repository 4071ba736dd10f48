"""The threshold that would have been best for the recent links, and their odds of trust."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from trustream_core.fscore import Objective, best_cut
from trustream_core.runtime.loops import read, write
from trustream_core.signs.config import SignConfig

BINS = 256
HORIZON = 10_000
"""A link's weight falls by a factor e over this many later links."""
PRIOR_LINKS = 16
OBJECTIVES: dict[str, Objective] = {"macro": "macro", "trust": "positive", "distrust": "negative"}


class Tracker(NamedTuple):
    histogram: Float[Array, " 2*bins"]  # distrust by p_trust, then trust
    threshold: Float[Array, ""]
    odds: Float[Array, ""]  # of trust, over the same horizon


def new(config: SignConfig) -> Tracker:
    """Return a tracker that has seen a few links, spread evenly and well calibrated."""
    p_trust = (jnp.arange(BINS, dtype=jnp.float32) + 0.5) / BINS
    histogram = jnp.concatenate([1 - p_trust, p_trust]) * PRIOR_LINKS / BINS
    return move(config, Tracker(histogram, jnp.float32(0), jnp.float32(1)), 0)


def add_to_histogram(
    tracker: Tracker, p_trust: Float[Array, ""], trusted: Bool[Array, ""], keep: Bool[Array, ""]
) -> Tracker:
    bin = jnp.clip(jnp.ceil(p_trust * BINS) - 1, 0, BINS - 1).astype(jnp.uint32)
    at = jnp.where(trusted, bin + BINS, bin)
    histogram = write(tracker.histogram, at, read(tracker.histogram, at) + keep)
    return tracker._replace(histogram=histogram)


def add_to_odds(
    tracker: Tracker, trusted: Bool[Array, ""], weight: Float[Array, ""], earlier: Float[Array, ""]
) -> Tracker:
    """Take a link into the odds, which rest on `earlier` links. Its `weight` is at most 1."""
    total_weight = HORIZON * (1 - jnp.exp(-(earlier + PRIOR_LINKS) / HORIZON))
    added = weight * (1 + tracker.odds) / total_weight  # as a share of the weight of distrust
    odds = jnp.where(trusted, tracker.odds + added, tracker.odds / (1 + added))
    # Where only one sign occurs, the odds would otherwise grow until they overflow.
    return tracker._replace(odds=jnp.clip(odds, 1 / HORIZON, HORIZON))


def move(config: SignConfig, tracker: Tracker, links: int) -> Tracker:
    """Choose the best cut, and age the histogram by the `links` added since the last move."""
    distrust, trust = tracker.histogram.reshape(2, BINS)
    cut = best_cut(distrust, trust, OBJECTIVES[config.objective], config.beta)
    histogram = tracker.histogram * (1 - links / HORIZON)
    return Tracker(histogram, cut.astype(jnp.float32) / BINS, tracker.odds)
