"""Detecting drift: a rise in the errors of the sign predictions."""

import math

import numpy as np
from numpy.typing import NDArray

SAMPLE_EVERY = 4
"""Neighbouring links often share a user, and so are not independent evidence."""
BLOCK = 64
"""Sampled errors between two tests."""
MOST_BLOCKS = 1 << 13
CONFIDENCE = 1e-5


class Drift:
    """ADWIN's test (Bifet and Gavaldà, 2007) on a regular sample of the absolute errors.

    The window holds the errors since the last change. There is a new one when its newest 1, 2, 4...
    blocks differ from the others by more than Bernstein's inequality allows. River's ADWIN takes
    one value a call, which would be a tenth of a replay's time.
    """

    def __init__(self) -> None:
        self.marks: list[int] = []
        """The `seq` at which each rise was noticed."""
        self._links, self._unfinished = 0, np.zeros(0)
        self._sums, self._squares = [0.0], [0.0]  # running totals at the end of each block

    def update(self, errors: NDArray[np.float32], seq: NDArray[np.int64]) -> None:
        """Take the absolute errors of some consecutive links, and the `seq` of each."""
        # Not by `seq`, which also counts queries: one before each link would hide them all.
        sampled = np.arange(-self._links % SAMPLE_EVERY, len(errors), SAMPLE_EVERY)
        self._links += len(errors)
        values = np.concatenate([self._unfinished, errors[sampled]])
        ends = seq[sampled[BLOCK - 1 - len(self._unfinished) :: BLOCK]].tolist()
        blocks, self._unfinished = np.split(values, [len(ends) * BLOCK])
        blocks = blocks.reshape(-1, BLOCK)
        sums, squares = blocks.sum(axis=1).tolist(), np.square(blocks).sum(axis=1).tolist()
        for total, square, end in zip(sums, squares, ends, strict=True):
            self._sums.append(self._sums[-1] + total)
            self._squares.append(self._squares[-1] + square)
            change = self._change()
            # The error also shifts while a model is still getting better.
            if change > 0:
                self.marks.append(end)
            if change or len(self._sums) > MOST_BLOCKS:
                kept = 1 if change else MOST_BLOCKS // 2
                del self._sums[:-kept], self._squares[:-kept]

    def _change(self) -> float:
        """Return how far the mean error has moved, or 0 if chance explains it."""
        sums, blocks = self._sums, len(self._sums) - 1
        count = BLOCK * blocks
        variance = (self._squares[-1] - self._squares[0]) / count
        variance = max(variance - ((sums[-1] - sums[0]) / count) ** 2, 0)
        log_term, newer = math.log(2 * math.log(count) / CONFIDENCE) / BLOCK, 1
        while newer < blocks:
            older = blocks - newer
            moved = (sums[-1] - sums[older]) / newer - (sums[older] - sums[0]) / older
            spread = log_term * (1 / newer + 1 / older)
            if abs(moved) / BLOCK > math.sqrt(2 * variance * spread) + 2 / 3 * spread:
                return moved / BLOCK
            newer *= 2
        return 0.0
