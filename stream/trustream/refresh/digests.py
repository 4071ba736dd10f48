"""Hashes of what a refresh depends on."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import msgspec
import polars as pl

from trustream.engine.view import GraphView
from trustream.refresh.frames import SLICE_ROWS
from trustream.refresh.links import weighted_pairs
from trustream.settings import Settings

Associations = Sequence[Sequence[str]]


def recipe(settings: Settings, associations: Associations) -> str:
    """Equal for two refreshes whose weights mean the same, and whose scores can be compared."""
    config = settings.profiles
    file = Path(config.word2vec or "")
    stamp = (file.stat().st_size, file.stat().st_mtime_ns) if file.is_file() else None
    sets = sorted(sorted(set(labels)) for labels in associations)
    parts = (settings.preset, config.embedding_size, config.weights, config.word2vec, stamp, sets)
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()


def fingerprint(view: GraphView, settings: Settings, associations: Associations = ()) -> str:
    """Equal for two calls of `refresh` that have the same to learn from."""
    made_by = recipe(settings, associations), settings.profiles.top_scores
    digest = hashlib.sha256(msgspec.json.encode(made_by))
    for array in weighted_pairs(view, settings.profiles.weights):
        digest.update(array.data)
    for users in view.users.iter_slices(SLICE_ROWS):
        described = users.select("user", "name", "labels", "text", pl.col("vector").list.len())
        digest.update(described.write_ndjson().encode())
        digest.update(users["vector"].explode().drop_nulls().to_numpy().data)
    return digest.hexdigest()
