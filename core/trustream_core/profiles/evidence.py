"""Simple opinions on whether each user has each label. No one of them wins on every platform.

An opinion is how far a probability lies from the label's prior, so 0 says nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32
from scipy.sparse import csr_array

from trustream_core.profiles.community import Community
from trustream_core.profiles.matrices import TINY
from trustream_core.profiles.ridge import Scores, gaussian_ridge, narrow_ridge, wide_ridge
from trustream_core.profiles.scene import Scene

DAMPING = 0.9
HOPS = 10
SHRINKAGE = {"one hop": 0.5, "two hops": 0.5, "pagerank": 0.01}
"""The weight of the prior in each vote, as a share of what reaches an average user."""


class Evidence(NamedTuple):
    opinions: Callable[[slice], dict[str, Scores]]
    """On a run of labels: all labels at once might not fit in memory."""
    support: Float32[np.ndarray, "users kinds"]
    """How much there is to go on for each user."""


def spread(walk: csr_array, seeds: Scores) -> dict[str, Scores]:
    """What reaches each user from the seeds in one hop, in two, and by personalised PageRank."""
    one = walk @ seeds
    far = two = walk @ one
    total = one + DAMPING * two
    for hop in range(2, HOPS):
        far = walk @ far
        total += DAMPING**hop * far
    return {"one hop": one, "two hops": two, "pagerank": total}


def evidence_of(scene: Scene, community: Community, associates: csr_array) -> Evidence:
    """Everything that follows from the labels which `community` shows."""
    users, labelled, prior = community.user_count, community.labelled, community.prior
    known = community.labels[labelled].tocsc()

    def seeded(values: np.ndarray, elsewhere: Scores | None = None) -> Scores:
        seeds = np.zeros((users, values.shape[1]), np.float32) if elsewhere is None else elsewhere
        seeds[labelled] = values
        return seeds

    reach = spread(scene.walk, seeded(np.ones((len(labelled), 1))))
    usual = {name: mass.mean() + TINY for name, mass in reach.items()}
    voters = {name: mass + SHRINKAGE[name] * usual[name] for name, mass in reach.items()}

    ridges = {
        "structure": narrow_ridge(scene.features[0].__getitem__, users, labelled),
        "contacts": wide_ridge([scene.contacts], labelled, penalty=2.0),
    }
    for kind, factors in scene.content.items():
        ridges[kind] = wide_ridge(factors, labelled, penalty=1.0)
        smoothed = [scene.circle, scene.circle, *factors]
        ridges[f"{kind} nearby"] = wide_ridge(smoothed, labelled, penalty=0.1)
    if "vector" in scene.content:
        ridges["vector kernel"] = gaussian_ridge(
            community.vectors[:users], community.keys, labelled
        )

    def opinions(labels: slice) -> dict[str, Scores]:
        targets = known[:, labels].toarray(order="C") - prior[labels]
        found = {
            name: votes / voters[name]
            for name, votes in spread(scene.walk, seeded(targets)).items()
        }
        found |= {name: regress(targets) for name, regress in ridges.items()}
        for kind in scene.content:
            found[f"{kind} one hop"] = scene.mean @ seeded(targets, found[kind].copy())
            found[f"{kind} two hops"] = scene.mean @ found[f"{kind} one hop"]
        implied = (known @ associates[:, labels]).toarray(order="C")
        near = scene.walk @ seeded(implied - implied.mean(axis=0))
        found["associations"] = (near + scene.walk @ near) / (
            voters["one hop"] + voters["two hops"]
        )
        return found

    support = [np.log1p(mass[:, 0] / usual[name]) for name, mass in reach.items()]
    support.append(np.log1p(np.diff(scene.walk.indptr), dtype=np.float32) / 2)
    support += [dense.any(axis=1) for dense in scene.features[1:]]
    return Evidence(opinions, np.column_stack(support))
