"""Which of a table's ratings are trust, and whether they look as if they had been misread."""

import math
from collections.abc import Callable

import numpy as np
import polars as pl

from trustream.codec import cells
from trustream.codec.span import Span
from trustream.errors import UsageError
from trustream.reading import Scale

LARGEST_RATING = 1e6
"""Past this, a number in the sign's place is a time or an id."""


class Ratings:
    """Reads a column by the `stated` scale, or else the `earlier` one, or else by its signs.

    `earlier` is that of a resumed state. `worded` tells how the user would state a scale.
    """

    def __init__(
        self, stated: Scale | None, earlier: Scale | None, worded: Callable[[float, float], str]
    ) -> None:
        self._stated, self._earlier, self._worded = stated, earlier, worded
        self._seen = Span()

    def read(self, column: pl.Series) -> np.ndarray:
        """1, 0, -1 or NaN for each cell."""
        signs, ratings = self._signs(column)
        self._seen.add(ratings)
        return signs

    def has_distrust(self, column: pl.Series) -> bool:
        """For a column that is passed over, and so gives no cause for doubts."""
        signs, _ = self._signs(column)
        return bool((signs < 0).any())

    def doubts(self) -> list[str]:
        """Once the column has ended: refuse what was probably misread, and report what may be."""
        lowest, highest = self._seen.lowest, self._seen.highest
        if self._stated or lowest > highest:
            return []
        found = f"the ratings run from {lowest:g} to {highest:g}"
        if self._earlier:
            trust_min, distrust_max = self._earlier
            learned = f"the state was learned with {self._worded(trust_min, distrust_max)}"
            if lowest < 0 < distrust_max or max(-lowest, highest) <= 1 < trust_min:
                raise UsageError(
                    f"{found}, but {learned}. Give those again, or 1 and -1 if these are signs."
                )
            return [f"{learned}, so its ratings were read that way too"]
        if lowest < 0 or lowest == highest:
            return []
        found += ", so none reads as distrust"
        if highest > 5:
            advice = self._worded(math.ceil(0.7 * highest), math.floor(0.4 * highest))
            return [f"{found}. If the low ones are, say so, as in {advice}."]
        advice = self._worded(*((4, 2) if highest > 1 else (1, 0)))
        raise UsageError(
            f"{found}. Say what they mean, as in {advice}, or 1 and -1 if they are all trust."
        )

    def _signs(self, column: pl.Series) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's sign, and its rating or NaN."""
        try:
            numbers = cells.to_ratings(column).to_numpy()
        except pl.exceptions.PolarsError:
            raise UsageError(f"cannot read sign from a column of {column.dtype}") from None
        is_rating = np.abs(numbers) < LARGEST_RATING
        ratings = np.where(is_rating, numbers, np.nan)
        if scale := self._stated or self._earlier:
            signs = (ratings >= scale[0]).astype(float) - (ratings <= scale[1])
        else:
            signs = np.sign(ratings)
        if not is_rating.all():
            signs = np.where(is_rating, signs, cells.to_signs(column).to_numpy())
        return signs, ratings
