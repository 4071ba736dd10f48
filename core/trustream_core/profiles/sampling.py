"""Two hops around some users, thinned to a fixed shape."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32
from scipy.sparse import csr_array

from trustream_core.profiles.matrices import TINY, blocks
from trustream_core.profiles.scene import Scene

BATCH = 128
NEIGHBOURS = 6
BATCHES_AT_ONCE = 5
"""Making a SciPy matrix costs more than using one this small."""


class LabelEdges(NamedTuple):
    users: csr_array
    associates: csr_array


class Sample(NamedTuple):
    own: Float32[np.ndarray, "batch inputs"]
    near: Float32[np.ndarray, "batch neighbours inputs"]
    near_labels: Float32[np.ndarray, "batch neighbours labels"]
    shares: Float32[np.ndarray, "batch neighbours"]
    """Each neighbour's weight in the mean. All are zero for a user who has none."""
    targets: Float32[np.ndarray, "batch labels"]


def samples(
    scene: Scene, edges: LabelEdges, users: np.ndarray, random: np.random.Generator
) -> Iterator[Sample]:
    """Random batches of these users, without end."""
    while True:
        many = sample_of(scene, edges, random.choice(users, BATCH * BATCHES_AT_ONCE), random)
        for rows in blocks(len(many.own), 1, BATCH):
            yield Sample(*(part[rows] for part in many))


def sample_of(
    scene: Scene, edges: LabelEdges, users: np.ndarray, random: np.random.Generator
) -> Sample:
    near = _thinned(scene.mean, users, random)
    everyone = np.concatenate([users, near.indices])
    around = _thinned(scene.mean, everyone, random)
    inputs = np.hstack([scene.inputs(everyone), *(around @ part for part in scene.features)])
    labels, count = edges.users[near.indices], len(users)
    return Sample(
        own=inputs[:count],
        near=inputs[count:].reshape(count, NEIGHBOURS, -1),
        near_labels=(labels + labels @ edges.associates).toarray().reshape(count, NEIGHBOURS, -1),
        shares=near.data.reshape(count, NEIGHBOURS),
        targets=edges.users[users].toarray(),
    )


def _thinned(mean: csr_array, rows: np.ndarray, random: np.random.Generator) -> csr_array:
    """Those rows of an averaging matrix, each thinned to `NEIGHBOURS` evenly spaced entries."""
    starts, degrees = mean.indptr[rows], mean.indptr[rows + 1] - mean.indptr[rows]
    linked = degrees > 0
    spots = (np.arange(NEIGHBOURS) + random.random((linked.sum(), 1))) / NEIGHBOURS
    picks = starts[linked, None] + (spots * degrees[linked, None]).astype(int)
    columns = np.zeros((len(rows), NEIGHBOURS), np.int32)
    shares = np.zeros((len(rows), NEIGHBOURS), np.float32)
    columns[linked], shares[linked] = mean.indices[picks], mean.data[picks]
    shares /= np.maximum(shares.sum(axis=1, keepdims=True), TINY)
    ends = np.arange(len(rows) + 1, dtype=np.int32) * NEIGHBOURS
    return csr_array((shares.ravel(), columns.ravel(), ends), shape=(len(rows), mean.shape[1]))
