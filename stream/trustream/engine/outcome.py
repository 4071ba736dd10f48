"""What became of some events, and the two forms in which callers get the answers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.codec.batch import SIGN
from trustream.engine.signs import TAUGHT
from trustream.records import Trust
from trustream_core.signs.loop import Answers

SIGN_NAMES: list[Any] = ["distrust", None, "trust"]
"""Of -1, 0 and 1."""
SIGN_COLUMN = pl.Series(SIGN_NAMES, dtype=SIGN)


class Outcome(NamedTuple):
    answered: NDArray[np.intp]  # the events that have an entry in the next two
    answers: Answers
    standing: NDArray[np.int8]
    refused: dict[str, NDArray[np.bool_]]  # for each cap, the events that would have passed it

    def predictions(self, batch: pl.DataFrame, first_seq: int) -> pl.DataFrame:
        events = batch if len(self.answered) == len(batch) else batch[self.answered]
        p_trust, threshold, src_seen, dst_seen = self.answers
        return pl.DataFrame(
            [
                events["src"],
                events["dst"],
                pl.Series("p_trust", p_trust),
                _named("predicted", self._predicted()),
                pl.Series("threshold", threshold),
                _named("actual", TAUGHT.take(events["kind"].to_numpy())),
                _named("standing", self.standing),
                pl.Series("src_seen", src_seen),
                pl.Series("dst_seen", dst_seen),
                events["ts"],
                events["id"],
                pl.Series("seq", np.arange(first_seq, first_seq + len(events))),
            ]
        )

    def trusts(self, src: Sequence[str], dst: Sequence[str]) -> list[Trust]:
        columns = self.answered, self._predicted(), self.standing, *self.answers
        return [
            Trust(src[at], dst[at], p, SIGN_NAMES[sign + 1], cut, SIGN_NAMES[stood + 1], *seen)
            for at, sign, stood, p, cut, *seen in zip(*(c.tolist() for c in columns), strict=True)
        ]

    def _predicted(self) -> NDArray[np.int8]:
        return np.where(self.answers.p_trust > self.answers.threshold, np.int8(1), np.int8(-1))


def _named(name: str, signs: NDArray[np.int8]) -> pl.Series:
    return SIGN_COLUMN[(signs + 1).astype(np.uint32)].alias(name)
