"""The default model: GCN-IA's opinion and simpler ones, weighed on users whose labels were hidden."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from trustream_core.profiles import blend, decide
from trustream_core.profiles.associations import associates
from trustream_core.profiles.blend import Cases
from trustream_core.profiles.community import FOLDS, Community, Fit, Weights
from trustream_core.profiles.config import ProfileConfig
from trustream_core.profiles.embed import embed
from trustream_core.profiles.evidence import evidence_of
from trustream_core.profiles.gcn import Convolved, convolve
from trustream_core.profiles.matrices import blocks
from trustream_core.profiles.memory import Memory
from trustream_core.profiles.scene import Scene, scene_of

ENOUGH_USERS, ENOUGH_CELLS = 4_000, 250_000
"""The blend is small. Once it has this much to learn from, further folds only cost time."""
MOST_CELLS = 2_000_000


class Parts(NamedTuple):
    """What an ablation can take away."""

    gcn: bool = True
    associations: bool = True
    evidence: bool = True


class Panel:
    """Everything that has an opinion, given only the labels that one community shows."""

    def __init__(
        self, scene: Scene, size: int, memory: Memory, parts: Parts, shown: Community, name: str
    ) -> None:
        self._scene, self._shown, self._parts = scene, shown, parts
        self.associates = associates(shown.labels, shown.label_sets)
        if not parts.associations:
            self.associates = csr_array(self.associates.shape, dtype=np.float32)
        self.gcn: Convolved = convolve(scene, shown, self.associates, size, memory, name)

    def cases(self, users: np.ndarray | slice, prior: np.ndarray) -> Iterator[tuple[slice, Cases]]:
        """The opinions on these users, a run of labels at a time."""
        shown = self._shown
        if not shown.label_count:
            return
        evidence = evidence_of(self._scene, shown, self.associates)
        for labels in blocks(shown.label_count, min(shown.user_count, 1 << 19), cells=1 << 21):
            opinions = list(evidence.opinions(labels).values()) if self._parts.evidence else []
            if self._parts.gcn:
                opinions.append(self.gcn.probabilities(labels) - shown.prior[labels])
            opinions = [opinion[users] for opinion in opinions]
            yield labels, Cases(opinions, evidence.support[users], prior[labels])


def fit(community: Community, config: ProfileConfig, past: Weights, parts: Parts = Parts()) -> Fit:
    scene, prior = scene_of(community), community.prior
    memory = Memory(past, community, scene.features)
    panel_of = partial(Panel, scene, config.embedding_size, memory, parts)
    rank = partial(decide.rank, top_scores=config.top_scores, exclusive=community.exclusive)
    lift = blend.rarity_lift(prior)

    weights, threshold, f1 = None, np.inf if community.exclusive else 0.5, None
    folds = _folds(community)
    if folds:
        cases = _joined(
            [
                [run for _, run in panel_of(shown, f"fold{index}").cases(scored, prior)]
                for index, (shown, scored) in folds.items()
            ]
        )
        truth = community.labels[np.concatenate([scored for _, scored in folds.values()])]
        weights = blend.fit(cases, truth.toarray() > 0, memory)
        ranking = rank([blend.blended(weights, cases, lift)], truth.shape[0])
        if not community.exclusive:
            previous = float(past["threshold"][0]) if "threshold" in past else None
            threshold = decide.tuned_threshold(ranking, truth, previous)
            memory.weights["threshold"] = np.array([threshold])
        f1 = decide.micro_f1(decide.above(ranking, threshold), truth)

    panel = panel_of(community, "all")
    scores = (
        blend.blended(weights or blend.untrained(cases), cases, lift[labels])
        for labels, cases in panel.cases(slice(None), prior)
    )
    ranking = decide.above(rank(scores, community.user_count), threshold)
    embeddings = embed(panel.gcn.hidden, community, ranking, panel.associates)
    validated = sum(len(scored) for _, scored in folds.values())
    return Fit(ranking, *embeddings, f1, validated, memory.weights)


def _folds(community: Community) -> dict[int, tuple[Community, np.ndarray]]:
    """For each fold that is needed: the community without its labels, and its users to score."""
    folds, labels, count = {}, max(community.label_count, 1), 0
    for index in range(FOLDS):
        hidden = community.fold(index)
        if (
            count < ENOUGH_USERS
            and count * labels < ENOUGH_CELLS
            and 0 < len(hidden) < len(community.labelled)
        ):
            # By key, because the oldest users are not typical.
            scored = hidden[np.argsort(community.keys[hidden, -2], kind="stable")]
            folds[index] = community.hiding(hidden), scored[: max(MOST_CELLS // labels, 1)]
            count += len(folds[index][1])
    return folds


def _joined(folds: list[list[Cases]]) -> Cases:
    """One table, from a row of label runs for each fold."""
    opinions = [
        np.block([[run.opinions[index] for run in runs] for runs in folds])
        for index in range(len(folds[0][0].opinions))
    ]
    support = np.vstack([runs[0].support for runs in folds])
    return Cases(opinions, support, np.concatenate([run.prior for run in folds[0]]))
