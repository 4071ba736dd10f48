"""Online Matrix Completion for Signed Link Prediction (Wang, Shen, Li and Xu, WSDM 2017).

A link of sign z between rows u and v has the loss log(1 + exp(-z u.v)). Each event takes one
gradient step on it, and projects both rows back onto the max-norm ball. The threshold follows the
online F-measure rule of Busa-Fekete et al. (2015).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, UInt32

from trustream_core.signs import factors
from trustream_core.signs.config import SignConfig
from trustream_core.signs.model import Context, Ends, Sign

LEARNS_REPEATS = True
READS_BOTH_ROLES = False

# With no bias, the starting rows alone give the prior: sigmoid(1.5 ** 2) is 0.9.
START_NORM, START_SPREAD = 1.5, 0.1


class PaperRecord(NamedTuple):
    row: Float[Array, " rank"]
    seen: UInt32[Array, ""]


class Tally(NamedTuple):
    hits: UInt32[Array, ""]  # links both predicted and found to be trust
    claims: UInt32[Array, ""]  # links predicted trust, plus links found to be trust


class PaperPrediction(NamedTuple):
    p_trust: Float[Array, ""]
    threshold: Float[Array, ""]
    score: Float[Array, ""]


def predict(
    config: SignConfig, tally: Tally, ends: Ends[PaperRecord], _: Context
) -> PaperPrediction:
    """Return p_trust = sigmoid(u.v), and the threshold hits / claims."""
    score = jnp.sum(ends.source.row * ends.target.row)
    threshold = tally.hits.astype(jnp.float32) / jnp.maximum(tally.claims, 1).astype(jnp.float32)
    return PaperPrediction(jax.nn.sigmoid(score), threshold, score)


def update(
    config: SignConfig,
    tally: Tally,
    ends: Ends[PaperRecord],
    prediction: PaperPrediction,
    sign: Sign,
) -> tuple[Tally, PaperRecord, PaperRecord]:
    """Take one projected gradient step on both rows, and count the link for the threshold."""
    u, v = ends.source.row, ends.target.row
    step = config.rate * factors.gradient(prediction.score, sign)
    source = PaperRecord(factors.descend(u, v, step, config.radius), ends.source.seen + 1)
    target = PaperRecord(factors.descend(v, u, step, config.radius), ends.target.seen + 1)

    predicted, trusted = (prediction.p_trust > prediction.threshold) & (sign != 0), sign > 0
    tally = Tally(tally.hits + (predicted & trusted), tally.claims + predicted + trusted)
    return tally, source, target


def new_record(config: SignConfig, seed: UInt32[Array, ""]) -> PaperRecord:
    row = factors.new_row(config.rank, config.radius, START_NORM, START_SPREAD, seed)
    return PaperRecord(row, jnp.uint32(0))


def new_shared(config: SignConfig) -> Tally:
    return Tally(jnp.uint32(0), jnp.uint32(0))


def is_due(tally: Tally) -> Bool[Array, ""]:
    return tally.claims >= 1 << 30


def periodic_update(config: SignConfig, tally: Tally) -> Tally:
    """Halve both counts before they overflow, which leaves the threshold where it is."""
    return Tally(tally.hits // 2, tally.claims // 2)
