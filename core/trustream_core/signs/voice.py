"""Whether a link is evidence about anyone but its source.

An account that distrusts everyone, or keeps changing its mind about one user, still teaches its
own record. But it is not heard by its targets, the head or the threshold.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, UInt32

LOPSIDED = 200
"""How many times the platform's odds for a sign a source may reach, and be heard."""
STREAK = 3
"""How many links in a row to one target are heard."""


class Streak(NamedTuple):
    target: UInt32[Array, ""]  # the tag of the source's last target
    length: UInt32[Array, ""]


def extend(streak: Streak, target: UInt32[Array, ""]) -> Streak:
    length = jnp.where(target == streak.target, jnp.minimum(streak.length, STREAK) + 1, 1)
    return Streak(target, length)


def is_lopsided(counts: Float[Array, " 2"], odds: Float[Array, ""]) -> Bool[Array, ""]:
    """`counts` are the source's trust and distrust so far, and `odds` the platform's for trust."""
    trust, distrust = counts[0] + 1, (counts[1] + 1) * odds
    return (trust > LOPSIDED * distrust) | (distrust > LOPSIDED * trust)


def is_insistent(streak: Streak) -> Bool[Array, ""]:
    return streak.length > STREAK
