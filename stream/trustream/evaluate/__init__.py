"""Comparisons of models on a user's own log, and the figures that they report."""

import msgspec
import numpy as np
from numpy.typing import ArrayLike

HELD_OUT = 0.2
"""The share that each split hides."""


class Figure(msgspec.Struct, frozen=True):
    """The mean over splits, and the standard deviation."""

    mean: float
    spread: float


def figure(splits: ArrayLike) -> Figure:
    values = np.asarray(splits)
    return Figure(round(float(values.mean()), 4), round(float(values.std()), 4))
