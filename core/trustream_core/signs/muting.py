"""Decides whether a link is evidence about anyone but its source.

An account that distrusts everyone, or keeps changing its mind about one user, is muted: its own
record still learns, but its targets, the head and the threshold do not. No new source is muted.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, UInt32

LOPSIDED = 200
"""How many times the platform's odds for a sign a source may reach before it is muted."""
FIRST_LINKS = 10
"""No source is lopsided before it has this many links, whatever the platform's odds."""
STREAK = 3
"""How many links in a row to one target count before it is muted."""


class Streak(NamedTuple):
    target: UInt32[Array, ""]  # the tag of the source's last target
    length: UInt32[Array, ""]


def extend(streak: Streak, target: UInt32[Array, ""]) -> Streak:
    length = jnp.where(target == streak.target, jnp.minimum(streak.length, STREAK) + 1, 1)
    return Streak(target, length)


def is_lopsided(counts: Float[Array, " 2"], odds: Float[Array, ""]) -> Bool[Array, ""]:
    """Return whether a source's `counts` of each sign are far from the platform's `odds`."""
    trust, distrust = counts[0] + 1, counts[1] + 1
    # A new source's odds are even, which on a one-sided platform would be lopsided already.
    most_trust = jnp.maximum(LOPSIDED * odds, FIRST_LINKS)
    most_distrust = jnp.maximum(LOPSIDED / odds, FIRST_LINKS)
    return (trust > most_trust * distrust) | (distrust > most_distrust * trust)


def weight(counts: Float[Array, " 2"], is_balanced: Bool[Array, ""]) -> Float[Array, ""]:
    """Return how much a source's link counts in the platform's odds.

    Were lopsided sources left out, odds that made every source lopsided could never change. The
    n links of one such source count as about 2 sqrt(n), too few for it to make itself usual.
    """
    return jnp.where(is_balanced, 1, lax.rsqrt(counts[0] + counts[1] + 1))
