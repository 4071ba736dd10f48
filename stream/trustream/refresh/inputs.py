"""Turning a graph view into the arrays that a profile model takes."""

import hashlib
import logging
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from trustream.engine.state import GraphView
from trustream.refresh import text
from trustream.refresh.digests import Associations, weighted_pairs
from trustream.refresh.word2vec import mean_word_vectors
from trustream_core.profiles.config import ProfileConfig, RelationWeights
from trustream_core.profiles.data import KEY_BYTES, LabelledGraph
from trustream_core.profiles.matrices import blocks, squared_lengths

logger = logging.getLogger(__name__)
SAMPLE = 2_000


def labelled_graph(
    view: GraphView, config: ProfileConfig, associations: Associations
) -> tuple[LabelledGraph, list[str]]:
    """Return the model's input, and the names of its labels: those that some user has."""
    users = view.users
    labels = text.vocabulary_of(users["labels"])
    descriptions = users.select(pl.concat_str("name", "text", separator=" ", ignore_nulls=True))
    words = text.words_of(pl.concat([descriptions.to_series(), labels]))
    vectors = scaled_vectors(users["vector"], len(words))
    if config.word2vec:
        vectors = np.hstack([vectors, mean_word_vectors(words, Path(config.word2vec))])
        words = words.list.head(0)
    text.warn_of_associations(associations, labels)
    graph = LabelledGraph(
        links=_links(view, config.weights),
        labels=text.label_matrix(users["labels"], labels),
        label_sets=text.label_matrix(associations, labels),
        vectors=vectors,
        text=text.hashed_text(words),
        keys=np.vstack([_keys(users["user"], b"user"), _keys(labels, b"label")]),
    )
    return graph, labels.to_list()


def scaled_vectors(column: pl.Series, nodes: int) -> np.ndarray:
    """Return the users' vectors, centred, with a typical length of 1 and at most the root of 2.

    One producer's odd vector must not stop everyone's refresh, so it is left out, as zeros.
    """
    lengths = column.list.len().fill_null(0).to_numpy()
    width = int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    vectors = np.zeros((nodes, width), np.float32)
    if not width:
        return vectors
    usable = np.flatnonzero(lengths == width)
    if odd := np.count_nonzero(lengths) - len(usable):
        logger.warning("Ignoring %d vectors whose length is not the usual %d.", odd, width)

    def read(users: np.ndarray) -> np.ndarray:
        rows = column.gather(users).list.to_array(width).to_numpy()
        return np.nan_to_num(rows.astype(np.float64), copy=False, posinf=0, neginf=0)

    # Medians of the oldest users: neither an outlier nor a newcomer moves everyone's features.
    sample = read(usable[:SAMPLE])
    centre = np.median(sample, axis=0)
    squares = squared_lengths(sample - centre)
    typical = np.median(squares[squares > 0]) if squares.any() else 1.0
    for part in blocks(len(usable), width):
        rows = read(usable[part]) - centre
        vectors[usable[part]] = rows * np.sqrt(2 / (squared_lengths(rows) + typical))
    return vectors


def _links(view: GraphView, weights: RelationWeights) -> csr_array:
    pairs, weight = weighted_pairs(view, weights)
    # Only the ratios of the weights mean anything, and the models count a typical link as 1.
    weight /= np.median(weight) if len(weight) else 1
    upper = csr_array((weight, tuple(pairs.view(np.int32).T)), shape=(view.users.height,) * 2)
    return upper + upper.T


def _keys(names: pl.Series, kind: bytes) -> np.ndarray:
    digests = bytearray()
    for name in names:
        digests += hashlib.blake2s(name.encode(), person=kind).digest()
    return np.frombuffer(digests, np.uint8).reshape(-1, KEY_BYTES)
