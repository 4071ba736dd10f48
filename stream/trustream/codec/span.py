"""The range of a column that is read piece by piece."""

import math

import numpy as np


class Span:
    """The lowest and the highest number seen."""

    lowest, highest = math.inf, -math.inf

    def add(self, numbers: np.ndarray) -> None:
        self.lowest = np.fmin.reduce(numbers, initial=self.lowest)
        self.highest = np.fmax.reduce(numbers, initial=self.highest)
