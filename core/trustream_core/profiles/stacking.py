"""Stacking: a small network, shared by all labels, that combines the base learners' scores."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Float32
from scipy.special import expit

from trustream_core.profiles import training
from trustream_core.profiles.data import Scores, Weights
from trustream_core.profiles.matrices import blocks
from trustream_core.profiles.training import Parameters, Schedule, WarmStart

HIDDEN = 16
DECAY = 6.0
SCHEDULE = Schedule(steps=500, rate=0.02)
POSITIVES, NEGATIVES = 512, 1536
CHUNK = 1 << 14
RARITY_LIFT, COMMON = 0.2, 0.25
"""Odds are multiplied by (COMMON / prior) ** RARITY_LIFT. Else a rare label hardly ever leads."""


class MetaFeatures(NamedTuple):
    """The network's input for some users and some labels."""

    scores: list[Scores]
    """Of each base learner: a probability less the label's prior, so 0 says nothing."""
    support: Float32[np.ndarray, "users kinds"]
    """Features of a user that hold for every label: above all, how much is known of them."""
    prior: Float32[np.ndarray, " labels"]

    def cells(self, users: np.ndarray, labels: np.ndarray) -> "CellFeatures":
        flat = users * len(self.prior) + labels
        scores = np.stack([each.ravel()[flat] for each in self.scores])
        return CellFeatures(scores, self.support[users].T, self.prior[labels])


class CellFeatures(NamedTuple):
    """The meta-features of some (user, label) pairs."""

    scores: Float[np.ndarray, "scores cells"]
    support: Float[np.ndarray, "kinds cells"]
    prior: Float[np.ndarray, " cells"]


class StackingBatch(NamedTuple):
    cells: CellFeatures
    truth: Float[np.ndarray, " cells"]
    counts: Float[np.ndarray, " cells"]
    """How many of an average user's labels each cell stands for."""
    decay: float


def fit(
    meta: MetaFeatures, truth: Bool[np.ndarray, "users labels"], warm_start: WarmStart
) -> Weights:
    """Train on out-of-fold meta-features, in which the users' own labels had no part."""
    random = np.random.default_rng(0)
    # Among a thousand labels, a uniform sample would hold almost no positive cell.
    pools = [(np.flatnonzero(truth), POSITIVES), (np.flatnonzero(~truth), NEGATIVES)]
    pools = [(pool, size) for pool, size in pools if len(pool)]
    counts = np.concatenate([np.full(size, len(pool) / size / len(truth)) for pool, size in pools])

    def batches() -> Iterator[StackingBatch]:
        while True:
            picks = np.concatenate([random.choice(pool, size) for pool, size in pools])
            cells = meta.cells(*np.divmod(picks, truth.shape[1]))
            targets = truth.ravel()[picks].astype(np.float32)
            yield StackingBatch(cells, targets, counts, DECAY / len(truth))

    return warm_start.train("stacking", loss, initial_weights(meta), batches(), SCHEDULE)


def probabilities(weights: Weights | None, meta: MetaFeatures) -> Scores:
    """Return the probability of every user and label. Without weights, the fixed vote gives it."""
    weights = jax.device_put(weights or initial_weights(meta))
    odds = np.empty_like(meta.scores[0], order="C")
    for part in blocks(odds.size, 1, CHUNK):
        # The last chunk is padded, because each new size would be compiled.
        picks = np.minimum(part.start + np.arange(CHUNK), odds.size - 1)
        chunk = logits(weights, meta.cells(*np.divmod(picks, odds.shape[1])))
        odds.ravel()[part] = np.asarray(chunk)[: part.stop - part.start]
    odds -= RARITY_LIFT * np.log(meta.prior / COMMON)
    return expit(odds, out=odds)


@jax.jit
def logits(weights: Parameters, cells: CellFeatures) -> Float[Array, " cells"]:
    """Return a fixed vote of the scores plus a learned correction, small where labels are few."""
    scores, support, prior = cells
    lifts = jnp.log((jnp.maximum(prior + scores, 0) + 0.01) / (prior + 0.01))
    odds = jnp.log(prior + 1e-3) - jnp.log(1 - prior + 1e-3)
    # Scaled by constants, not by the data, so that the weights mean the same next time.
    inputs = jnp.vstack([4 * scores, lifts, support - 1, odds / 2 + 1]).T
    hidden = jax.nn.gelu(inputs @ weights["first"] + weights["bias"])
    vote = odds + lifts.mean(axis=0) + 4 * scores.mean(axis=0)
    return vote + hidden @ weights["second"] + inputs @ weights["direct"]


def loss(weights: Parameters, batch: StackingBatch) -> Float[Array, ""]:
    errors = optax.sigmoid_binary_cross_entropy(logits(weights, batch.cells), batch.truth)
    return errors @ batch.counts + batch.decay * training.l2_penalty(weights)


def initial_weights(meta: MetaFeatures) -> Weights:
    """Return weights that add nothing to the fixed vote."""
    inputs = 2 * len(meta.scores) + meta.support.shape[1] + 1
    return training.random_weights(
        first=(inputs**-0.5, (inputs, HIDDEN)),
        bias=(0, (HIDDEN,)),
        second=(0, (HIDDEN,)),
        direct=(0, (inputs,)),
    )
