"""Every opinion that follows from the labels which one community shows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trustream_core.profiles.associations import associates
from trustream_core.profiles.blend import Cases
from trustream_core.profiles.community import Community
from trustream_core.profiles.evidence import evidence_of
from trustream_core.profiles.gcn import convolve
from trustream_core.profiles.matrices import blocks
from trustream_core.profiles.memory import Memory
from trustream_core.profiles.scene import Scene

NARROWEST_RUN = 4
RUN_CELLS = 1 << 21


class Parts(NamedTuple):
    """What an ablation can take away."""

    gcn: bool = True
    associations: bool = True
    evidence: bool = True


class Panel:
    """Making one trains a GCN, which `memory` knows by `name`."""

    def __init__(
        self, scene: Scene, size: int, memory: Memory, parts: Parts, shown: Community, name: str
    ) -> None:
        self._scene, self._shown, self._parts = scene, shown, parts
        self.associates = associates(shown.labels, shown.label_sets) * parts.associations
        self.gcn = convolve(scene, shown, self.associates, size, memory, name)

    def cases(self, users: np.ndarray | slice, prior: np.ndarray) -> Iterator[Cases]:
        """The opinions on these users, a run of labels at a time, so that memory stays bounded."""
        shown = self._shown
        if not shown.label_count:
            return
        evidence = evidence_of(self._scene, shown, self.associates)

        def opinions(labels: slice) -> Iterator[np.ndarray]:
            if self._parts.evidence:
                yield from evidence.opinions(labels)
            if self._parts.gcn:
                yield self.gcn.probabilities(labels) - shown.prior[labels]

        for run in blocks(shown.label_count, 1, max(RUN_CELLS // shown.user_count, NARROWEST_RUN)):
            yield Cases(
                [opinion[users] for opinion in opinions(run)], evidence.support[users], prior[run]
            )
