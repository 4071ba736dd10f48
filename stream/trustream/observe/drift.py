"""Notices when the predictions get worse."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

SAMPLE_EVERY = 4
CONFIDENCE = 1e-5


class Drift:
    """River's ADWIN on a regular sample of the absolute errors."""

    def __init__(self) -> None:
        self.marks: list[int] = []
        """The `seq` at which each rise was noticed."""

    def update(self, errors: NDArray[np.float32], seq: NDArray[np.int64]) -> None:
        sampled = seq % SAMPLE_EVERY == 0
        for error, at in zip(errors[sampled].tolist(), seq[sampled].tolist(), strict=True):
            before = self._detector.estimation
            self._detector.update(error)
            # The error also shifts while a model is still getting better.
            if self._detector.drift_detected and self._detector.estimation > before:
                self.marks.append(at)

    @cached_property
    def _detector(self) -> Any:
        from river.drift import ADWIN  # takes most of a second

        return ADWIN(delta=CONFIDENCE)
