"""What a user has done in one role, in a constant number of words."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt32

RATES = np.array([1.0, 0.4, 0.06, 0.15, 0.3], np.float32)
"""Of five moving averages: three of the sign, and the errors of the factors and of p_trust."""
LAST_SIGN, FAST_MEAN_SIGN, MEAN_SIGNS, ERRORS = 0, 1, slice(1, 3), slice(3, 5)
PEER_RATE = 0.05
TRAITS = 3


class Moment(NamedTuple):
    time: UInt32[Array, ""]  # epoch seconds
    tick: UInt32[Array, ""]  # unmuted links so far; only differences count, so it may wrap


class History(NamedTuple):
    counts: Float[Array, " 2"]  # of trust and of distrust; they stop growing at 2**24
    averages: Float[Array, " 5"]  # at `RATES`
    peers: Float[Array, f"2 {TRAITS}"]  # average traits of the other ends, for each sign
    last: Moment


def empty() -> History:
    counts, averages, peers = (jnp.zeros(n, jnp.float32) for n in (2, len(RATES), (2, TRAITS)))
    return History(counts, averages, peers, Moment(jnp.uint32(0), jnp.uint32(0)))


def add(
    history: History,
    sign: Float[Array, ""],
    errors: tuple[Float[Array, ""], Float[Array, ""]],
    peer: Float[Array, f" {TRAITS}"],
    now: Moment,
) -> History:
    """Return the history after one more link, whose other end has the traits `peer`."""
    which = jnp.stack([sign > 0, sign < 0])
    counts = history.counts + which
    latest = jnp.stack([sign, sign, sign, *errors])
    # A plain mean at first, and a moving one once there is enough to forget.
    peer_rates = which * jnp.maximum(PEER_RATE, 1 / jnp.maximum(counts, 1))
    averages = history.averages + RATES * (latest - history.averages)
    peers = history.peers + peer_rates[:, None] * (peer - history.peers)
    return History(counts, averages, peers, now)


def seconds_idle(history: History, now: Moment) -> Float[Array, ""]:
    """Return the time since the last link, or 0 where it is unknown or has run backwards."""
    is_known = (history.last.time > 0) & (now.time > history.last.time)
    return jnp.where(is_known, now.time - history.last.time, 0).astype(jnp.float32)


def ticks_idle(history: History, now: Moment) -> Float[Array, ""]:
    return (now.tick - history.last.tick).astype(jnp.float32)
