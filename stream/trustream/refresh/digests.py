"""Hashes of what a refresh depends on: the settings, the users and the weighted links."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.engine.state import GraphView
from trustream.refresh.table import SLICE_ROWS
from trustream.settings import Settings
from trustream_core.graph.kinds import Relation
from trustream_core.profiles.config import RelationWeights

Associations = Sequence[Sequence[str]]
"""The operator's sets of labels that go together."""


def recipe(settings: Settings, associations: Associations) -> str:
    """Hash the settings. Refreshes with equal hashes can share weights and compare scores."""
    config = settings.profiles
    file = Path(config.word2vec or "")
    stamp = (file.stat().st_size, file.stat().st_mtime_ns) if file.is_file() else None
    sets = sorted(sorted(set(labels)) for labels in associations)
    parts = (settings.preset, config.embedding_size, config.weights, config.word2vec, stamp, sets)
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()


def fingerprint(view: GraphView, settings: Settings, associations: Associations = ()) -> str:
    """Hash all the input of `refresh`. Calls with equal hashes have the same to learn from."""
    made_by = recipe(settings, associations), settings.profiles.top_scores
    digest = hashlib.sha256(msgspec.json.encode(made_by))
    for array in weighted_pairs(view, settings.profiles.weights):
        digest.update(array.data)
    for users in view.users.iter_slices(SLICE_ROWS):
        described = users.select("user", "name", "labels", "text", pl.col("vector").list.len())
        digest.update(described.write_ndjson().encode())
        digest.update(users["vector"].explode().drop_nulls().to_numpy().data)
    return digest.hexdigest()


def weighted_pairs(
    view: GraphView, weights: RelationWeights
) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
    """Return the linked pairs, and the summed weights of the kinds that stand either way.

    Distrust in either direction cuts the pair's trust link, and leaves its other relations.
    """
    bits = np.arange(256)
    trusting = bits & (Relation.TRUST | Relation.DISTRUST) == Relation.TRUST
    table = (
        weights.trust * trusting
        + weights.follow * (bits & Relation.FOLLOW > 0)
        + weights.support * (bits & Relation.SUPPORT > 0)
        + weights.forward * (bits & Relation.FORWARD > 0)
    )
    weight = table.astype(np.float32)[view.relations[:, 0] | view.relations[:, 1]]
    linked = weight > 0
    return view.pairs[linked], weight[linked]
