"""Simple opinions on whether each user has each label. No one of them wins on every platform.

An opinion is how far a probability lies from the label's prior, so 0 says nothing.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32
from scipy.sparse import csr_array

from trustream_core.profiles.community import Community
from trustream_core.profiles.matrices import TINY, side_by_side
from trustream_core.profiles.ridge import (
    Regression,
    Scores,
    Targets,
    gaussian_ridge,
    narrow_ridge,
    wide_ridge,
)
from trustream_core.profiles.scene import Scene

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


def evidence_of(scene: Scene, community: Community, associates: csr_array) -> Evidence:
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


def _regressions(scene: Scene, community: Community) -> Iterator[tuple[Regression, int]]:
    """Each with the number of hops over which its answer is worth passing on."""
    labelled = community.labelled
    for factors in scene.content.values():
        yield wide_ridge([scene.circle, scene.circle, *factors], labelled, penalty=0.1), 0
        yield wide_ridge(factors, labelled, penalty=1.0), 2
    yield wide_ridge([scene.contacts], labelled, penalty=2.0), 0
    yield narrow_ridge(lambda rows: scene.features[0][rows], community.user_count, labelled), 0
    for vectors in scene.content.get("vector", ()):
        yield gaussian_ridge(vectors, community.shuffled(labelled), labelled), 0
