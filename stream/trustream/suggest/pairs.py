"""A set of ordered pairs that can also list the pairs of one source."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Positions = NDArray[np.uint32]


class Pairs:
    """One sorted array of 64-bit keys, each with its source in the upper half.

    >>> pairs = Pairs([0, 1, 0, 0], [3, 0, 1, 2])
    >>> pairs.holds([0, 2], 1).tolist(), [each.tolist() for each in pairs.targets([0, 2], most=2)]
    ([True, False], [[2, 3], []])
    """

    def __init__(self, src: ArrayLike, dst: ArrayLike) -> None:
        self._keys = np.sort(_keys(src, dst))

    def holds(self, src: ArrayLike, dst: ArrayLike) -> NDArray[np.bool_]:
        keys = _keys(src, dst)
        return self._keys.searchsorted(keys) < self._keys.searchsorted(keys, "right")

    def count(self, sources: ArrayLike) -> NDArray[np.intp]:
        starts, ends = self._spans(sources)
        return ends - starts

    def targets(self, sources: ArrayLike, most: int) -> list[Positions]:
        """The highest targets of each source."""
        starts, ends = self._spans(sources)
        spans = zip(np.maximum(starts, ends - most).tolist(), ends.tolist(), strict=True)
        return [self._keys[start:end].astype(np.uint32) for start, end in spans]

    def _spans(self, sources: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        first = _keys(sources, 0)
        return self._keys.searchsorted(first), self._keys.searchsorted(first + (1 << 32))


def _keys(src: ArrayLike, dst: ArrayLike) -> NDArray[np.uint64]:
    return np.asarray(src, np.uint64) << np.uint64(32) | np.asarray(dst, np.uint64)
