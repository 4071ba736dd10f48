"""Users' ids as bytes, one after another."""

from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class Ids(NamedTuple):
    """Id `i` is `text[bounds[i]:bounds[i + 1]]`, in UTF-8."""

    text: bytes
    bounds: NDArray[np.int64]

    @classmethod
    def of(cls, ids: Iterable[str]) -> Self:
        encoded = list(map(str.encode, ids))
        return cls(b"".join(encoded), np.array([0, *accumulate(map(len, encoded))]))

    def at(self, places: NDArray[np.intp]) -> list[str]:
        spans = zip(self.bounds[places].tolist(), self.bounds[places + 1].tolist(), strict=True)
        return [self.text[start:end].decode() for start, end in spans]
