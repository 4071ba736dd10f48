"""The users' own vectors, brought to one length and one scale."""

import logging

import numpy as np
import polars as pl

from trustream_core.profiles.matrices import blocks, squared_lengths

logger = logging.getLogger(__name__)
SAMPLE = 2_000


def scaled_vectors(column: pl.Series, nodes: int) -> np.ndarray:
    """Centred rows, of which a typical one has length 1 and none exceeds the root of 2.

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
