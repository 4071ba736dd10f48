"""A graph view as the arrays that a profile model takes."""

import hashlib
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from trustream.engine.view import GraphView
from trustream.refresh.digests import Associations
from trustream.refresh.links import weighted_pairs
from trustream.refresh.text import hashed_text, words_of
from trustream.refresh.unmatched import warn_of_associations
from trustream.refresh.vectors import scaled_vectors
from trustream.refresh.vocabulary import incidence, vocabulary_of
from trustream.refresh.word2vec import mean_word_vectors
from trustream_core.profiles.community import KEY_BYTES, Community
from trustream_core.profiles.config import ProfileConfig, RelationWeights


def community_of(
    view: GraphView, config: ProfileConfig, associations: Associations
) -> tuple[Community, list[str]]:
    """The model's input, and the names of its labels: those that at least one user has."""
    users = view.users
    labels = vocabulary_of(users["labels"])
    descriptions = users.select(pl.concat_str("name", "text", separator=" ", ignore_nulls=True))
    words = words_of(pl.concat([descriptions.to_series(), labels]))
    vectors = scaled_vectors(users["vector"], len(words))
    if config.word2vec:
        vectors = np.hstack([vectors, mean_word_vectors(words, Path(config.word2vec))])
        words = words.list.head(0)
    warn_of_associations(associations, labels)
    sets = pl.Series([list(each) for each in associations], dtype=pl.List(pl.String))
    community = Community(
        links=_links(view, config.weights),
        labels=incidence(users["labels"], labels).sign(),
        label_sets=incidence(sets, labels).sign(),
        vectors=vectors,
        text=hashed_text(words),
        keys=np.vstack([_keys(users["user"], b"user"), _keys(labels, b"label")]),
    )
    return community, labels.to_list()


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
