"""Ridge regression from the labelled users to everyone.

Each function prepares what does not depend on the labels, and returns the regression.

Simple opinions on whether each user has each label. No one of them wins on every platform.

An opinion is how far a probability lies from the label's prior, so 0 says nothing.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg

from trustream_core.profiles.data import LabelledGraph
from trustream_core.profiles.features import Features, GraphOperators, gram_power
from trustream_core.profiles.matrices import (
    TINY,
    Factors,
    blocks,
    side_by_side,
    squared_lengths,
    times,
    transposed,
)

Targets = Float32[np.ndarray, "labelled labels"]
Scores = Float32[np.ndarray, "users labels"]
Regression = Callable[[Targets], Scores]

LANDMARKS = 256
MOST_ROWS = 30_000
"""A few hundred weights a label gain nothing from more examples than this."""


def wide_ridge(features: Factors, labelled: np.ndarray, penalty: float) -> Regression:
    """F L' (L L' + penalty I)^-1 Y, for the labelled rows L of F, by conjugate gradients."""
    known = [features[0][labelled], *features[1:]]
    kernel = [*known, *transposed(known)]

    def regress(targets: Targets) -> Scores:
        def multiply(flat: np.ndarray) -> np.ndarray:
            return times(kernel, flat.reshape(targets.shape)).ravel() + penalty * flat

        system = LinearOperator((targets.size, targets.size), multiply, dtype=np.float32)
        dual, _ = cg(system, targets.ravel(), rtol=0.02, maxiter=10)
        return times([*features, *transposed(known)], dual.reshape(targets.shape))

    return regress


def narrow_ridge(
    features_of: Callable[[slice | np.ndarray], Features], users: int, labelled: np.ndarray
) -> Regression:
    """An exact fit on a few dense columns, with the penalty that cross-validates best."""
    known = features_of(labelled[:MOST_ROWS])
    mean = known.mean(axis=0)
    known -= mean
    values, axes = np.linalg.eigh((known.T @ known).astype(np.float64))
    values = values.clip(0)
    penalties = (values.mean() + 1e-3) * np.logspace(-2, 2, 33)[:, None]
    kept = values / (values + penalties)

    def regress(targets: Targets) -> Scores:
        targets = targets[:MOST_ROWS]
        along = axes.T @ (known.T @ targets)
        # Generalised cross-validation: the residual, over the squared degrees of freedom left.
        explained = ((2 - kept) / (values + penalties)) @ (along**2).sum(axis=1)
        left = np.maximum(len(known) - 1 - kept.sum(axis=1), 1e-3)
        penalty = penalties[np.argmin(((targets**2).sum() - explained) / left**2)]
        weights = (axes @ (along / (values + penalty)[:, None])).astype(np.float32)
        scores = [features_of(rows) @ weights for rows in blocks(users, len(mean))]
        return np.vstack(scores) - mean @ weights

    return regress


def gaussian_ridge(vectors: Features, examples: np.ndarray, labelled: np.ndarray) -> Regression:
    """Ridge with the kernel exp(-|x - y|^2 / 2), through the first few `examples` (Nyström)."""
    landmarks = vectors[examples[:LANDMARKS]]

    def nearness(rows: Features) -> Features:
        exponent = rows @ landmarks.T
        exponent -= squared_lengths(rows) / 2
        exponent -= squared_lengths(landmarks).T / 2
        return np.exp(exponent, out=exponent)

    whiten = gram_power(nearness(landmarks), -1 / 2)
    return narrow_ridge(lambda rows: nearness(vectors[rows]) @ whiten, len(vectors), labelled)


DAMPING = 0.9
HOPS = 10
SHRINKAGE = (0.5, 0.5, 0.01)
"""The prior's weight in each vote of `spread`, as a share of what reaches an average user."""


class Evidence(NamedTuple):
    opinions: Callable[[slice], list[Scores]]
    """On a run of labels."""
    support: Float32[np.ndarray, "users kinds"]
    """What holds for all of a user's labels: above all, how much there is to go on."""


def spread(walk: csr_array, seeds: Scores) -> list[Scores]:
    """What reaches each user from the seeds in one hop, in two, and by personalised PageRank."""
    one = walk @ seeds
    far = two = walk @ one
    total = one + DAMPING * two
    for hop in range(2, HOPS):
        far = walk @ far
        total += DAMPING**hop * far
    return [one, two, total]


def evidence_of(scene: GraphOperators, community: LabelledGraph, associates: csr_array) -> Evidence:
    """Everything that follows from the labels which `community` shows."""
    users, labelled, prior = community.user_count, community.labelled, community.prior
    known = community.labels[labelled].tocsc()

    def seeded(values: np.ndarray, elsewhere: Scores | float = 0) -> Scores:
        seeds = np.full((users, values.shape[1]), elsewhere, np.float32)
        seeds[labelled] = values
        return seeds

    # Who is labelled at all, and with how many labels more than is usual.
    counts = known.sum(axis=1)
    presence = np.column_stack([np.ones_like(counts), counts / counts.mean() - 1])
    reach, breadth = np.split(np.array(spread(scene.walk, seeded(presence))), 2, axis=2)
    usual = reach.mean(axis=1, keepdims=True) + TINY
    voters = reach + np.array(SHRINKAGE, np.float32)[:, None, None] * usual

    def votes(targets: Targets) -> list[Scores]:
        return list(spread(scene.walk, seeded(targets)) / voters)

    def associated_votes(labels: slice) -> list[Scores]:
        implied = (known @ associates[:, labels]).toarray(order="C")
        near = scene.walk @ seeded(implied - implied.mean(axis=0))
        return [(near + scene.walk @ near) / (voters[0] + voters[1])]

    def regressed(regress: Regression, hops: int, targets: Targets) -> list[Scores]:
        """The regression, then its means over neighbours, with known labels put in its place."""
        found = [regress(targets)]
        for hop in range(hops):
            found.append(scene.mean @ (found[-1] if hop else seeded(targets, found[0])))
        return found

    regressions = list(_regressions(scene, community))

    def opinions(labels: slice) -> list[Scores]:
        targets = known[:, labels].toarray(order="C") - prior[labels]
        jobs = [partial(votes, targets), partial(associated_votes, labels)]
        jobs += [partial(regressed, regress, hops, targets) for regress, hops in regressions]
        return list(chain(*side_by_side(jobs)))

    degrees = np.log1p(np.diff(scene.walk.indptr), dtype=np.float32) / 2
    described = [content.any(axis=1) for content in scene.features[1:]]
    support = [*np.log1p(reach / usual), *(1 + 2 * breadth / voters), degrees, *described]
    return Evidence(opinions, np.column_stack(support))


def _regressions(
    scene: GraphOperators, community: LabelledGraph
) -> Iterator[tuple[Regression, int]]:
    """Each with the number of hops over which its answer is worth passing on."""
    labelled = community.labelled
    for factors in scene.content.values():
        yield wide_ridge([scene.circle, scene.circle, *factors], labelled, penalty=0.1), 0
        yield wide_ridge(factors, labelled, penalty=1.0), 2
    yield wide_ridge([scene.contacts], labelled, penalty=2.0), 0
    yield narrow_ridge(lambda rows: scene.features[0][rows], community.user_count, labelled), 0
    for vectors in scene.content.get("vector", ()):
        yield gaussian_ridge(vectors, community.shuffled(labelled), labelled), 0
