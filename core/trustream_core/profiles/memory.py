"""The warm start: the last refresh's weights, and how much they need to move."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from trustream_core.profiles.community import Community, Weights
from trustream_core.profiles.features import Features
from trustream_core.profiles.matrices import TINY
from trustream_core.profiles.train import Loss, Schedule, descend, random_weights

PROBES = 16
FULL_EFFORT_AT = 0.3
"""The relative change in the labelled users' features that calls for a whole training run."""


class Memory:
    """Trains named networks from where they were. Arrays named `label_*` have a row per label."""

    def __init__(self, past: Weights, community: Community, features: Sequence[Features]) -> None:
        keys = community.keys[community.user_count :]
        places = {key.tobytes(): place for place, key in enumerate(past.get("keys", ()))}
        self._past = past
        self._places = np.array([places.get(key.tobytes(), -1) for key in keys], int)
        summary = _summary(community, features)
        self.weights: Weights = {"keys": keys.copy(), "label_summary": summary}
        """What to give the next refresh as its `past`."""

        before = self._recalled("label_summary", np.zeros_like(summary))
        before = np.zeros_like(summary) if before is None else before
        change = np.linalg.norm(summary - before, axis=1) / (np.linalg.norm(summary, axis=1) + TINY)
        self.effort = min(1.0, float(change.mean()) / FULL_EFFORT_AT) if len(keys) else 0.0

    def train(
        self, network: str, loss: Loss, fresh: Weights, batches: Iterator[Any], full: Schedule
    ) -> Weights:
        start = {name: self._recalled(f"{name}.{network}", rows) for name, rows in fresh.items()}
        warm = {name: rows for name, rows in start.items() if rows is not None}
        if len(warm) == len(fresh):
            trained = descend(loss, warm, batches, full.eased(self.effort))
        else:
            trained = descend(loss, fresh, batches, full)
        self.weights |= {f"{name}.{network}": rows for name, rows in trained.items()}
        return trained

    def _recalled(self, name: str, fresh: np.ndarray) -> np.ndarray | None:
        """The past array, with rows of `fresh` for new labels. None if it no longer fits."""
        past = self._past.get(name)
        if past is None or past.shape[1:] != fresh.shape[1:]:
            return None
        if not name.startswith("label_"):
            return past if past.shape == fresh.shape else None
        rows, known = fresh.copy(), self._places >= 0
        rows[known] = past[self._places[known]]
        return rows


def _summary(community: Community, features: Sequence[Features]) -> np.ndarray:
    """A few random projections of each label's summed features, and its number of users.

    They move when users join or leave a label, and when those users' links or content change.
    """
    holders = community.labels.T
    sums = np.hstack([holders @ part[: community.user_count] for part in features])
    probes = random_weights(probes=(PROBES**-0.5, (sums.shape[1], PROBES)))["probes"]
    return np.column_stack([sums @ probes, np.sqrt(holders.sum(axis=1))])
