"""One small network that weighs the opinions on a user and a label. All labels share it."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Float32
from scipy.special import expit

from trustream_core.profiles.base_learners import Scores
from trustream_core.profiles.data import Weights
from trustream_core.profiles.matrices import blocks
from trustream_core.profiles.training import (
    Parameters,
    Schedule,
    WarmStart,
    random_weights,
    squared_size,
)

HIDDEN = 16
DECAY = 6.0
POSITIVES, NEGATIVES = 512, 1536
CHUNK = 1 << 14
RARITY_LIFT, COMMON = 0.2, 0.25
"""Odds are multiplied by (COMMON / prior) ** RARITY_LIFT. Else a rare label hardly ever leads."""


class MetaFeatures(NamedTuple):
    """All that is known about some users and some labels."""

    opinions: list[Scores]
    support: Float32[np.ndarray, "users kinds"]
    prior: Float32[np.ndarray, " labels"]

    def cells(self, users: np.ndarray, labels: np.ndarray) -> "Cells":
        flat = users * len(self.prior) + labels
        opinions = np.stack([opinion.ravel()[flat] for opinion in self.opinions])
        return Cells(opinions, self.support[users].T, self.prior[labels])


class Cells(NamedTuple):
    """The same for some (user, label) pairs."""

    opinions: Float[np.ndarray, "opinions cells"]
    support: Float[np.ndarray, "kinds cells"]
    prior: Float[np.ndarray, " cells"]


class StackingBatch(NamedTuple):
    cells: Cells
    truth: Float[np.ndarray, " cells"]
    counts: Float[np.ndarray, " cells"]
    """How many of an average user's labels each cell stands for."""
    decay: float


@jax.jit
def logits(weights: Parameters, cells: Cells) -> Float[Array, " cells"]:
    """A fixed vote of all the opinions, plus what was learned. With few labels the vote rules."""
    opinions, support, prior = cells
    lifts = jnp.log((jnp.maximum(prior + opinions, 0) + 0.01) / (prior + 0.01))
    odds = jnp.log(prior + 1e-3) - jnp.log(1 - prior + 1e-3)
    # Scaled by constants, not by the data, so that the weights mean the same next time.
    inputs = jnp.vstack([4 * opinions, lifts, support - 1, odds / 2 + 1]).T
    hidden = jax.nn.gelu(inputs @ weights["first"] + weights["bias"])
    vote = odds + lifts.mean(axis=0) + 4 * opinions.mean(axis=0)
    return vote + hidden @ weights["second"] + inputs @ weights["direct"]


def loss(weights: Parameters, batch: StackingBatch) -> Float[Array, ""]:
    errors = optax.sigmoid_binary_cross_entropy(logits(weights, batch.cells), batch.truth)
    return errors @ batch.counts + batch.decay * squared_size(weights)


def untrained(cases: MetaFeatures) -> Weights:
    """Weights that leave the vote as it is."""
    inputs = 2 * len(cases.opinions) + cases.support.shape[1] + 1
    return random_weights(
        first=(inputs**-0.5, (inputs, HIDDEN)),
        bias=(0, (HIDDEN,)),
        second=(0, (HIDDEN,)),
        direct=(0, (inputs,)),
    )


def fit(cases: MetaFeatures, truth: Bool[np.ndarray, "users labels"], memory: WarmStart) -> Weights:
    """Learn from users whose own labels had no part in the opinions on them."""
    random = np.random.default_rng(0)
    # Among a thousand labels, a uniform sample would hold almost no positive cell.
    pools = [(np.flatnonzero(truth), POSITIVES), (np.flatnonzero(~truth), NEGATIVES)]
    pools = [(pool, size) for pool, size in pools if len(pool)]
    counts = np.concatenate([np.full(size, len(pool) / size / len(truth)) for pool, size in pools])

    def batches() -> Iterator[StackingBatch]:
        while True:
            picks = np.concatenate([random.choice(pool, size) for pool, size in pools])
            cells = cases.cells(*np.divmod(picks, truth.shape[1]))
            yield StackingBatch(
                cells, truth.ravel()[picks].astype(np.float32), counts, DECAY / len(truth)
            )

    return memory.train("blend", loss, untrained(cases), batches(), Schedule(steps=500, rate=0.02))


def probabilities(weights: Weights | None, cases: MetaFeatures) -> Scores:
    """Of every cell. Without weights, by the vote alone."""
    weights = jax.device_put(weights or untrained(cases))
    odds = np.empty_like(cases.opinions[0], order="C")
    for part in blocks(odds.size, 1, CHUNK):
        # The last chunk is padded, because each new size would be compiled.
        picks = np.minimum(part.start + np.arange(CHUNK), odds.size - 1)
        chunk = logits(weights, cases.cells(*np.divmod(picks, odds.shape[1])))
        odds.ravel()[part] = np.asarray(chunk)[: part.stop - part.start]
    odds -= RARITY_LIFT * np.log(cases.prior / COMMON)
    return expit(odds, out=odds)
