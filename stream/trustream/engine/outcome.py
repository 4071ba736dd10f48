"""What became of some events, and the two forms in which callers get the answers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.codec.batch import SIGN, Fault
from trustream.engine.signs import TAUGHT
from trustream.records import Trust
from trustream.settings.caps import Caps
from trustream_core.signs.loop import Answers

SIGN_NAMES: list[Any] = ["distrust", None, "trust"]
"""Of -1, 0 and 1."""
SIGN_COLUMN = pl.Series(SIGN_NAMES, dtype=SIGN)


class Outcome(NamedTuple):
    answered: NDArray[np.intp]  # the events that have an entry in the next two
    answers: Callable[[], Answers]  # waits for them
    standing: NDArray[np.int8]
    refused: dict[str, NDArray[np.bool_]]  # for each cap, the events that would have passed it

    def predictions(self, batch: pl.DataFrame, first_seq: int) -> pl.DataFrame:
        events = batch if len(self.answered) == len(batch) else batch[self.answered]
        p_trust, threshold, src_seen, dst_seen = answers = self.answers()
        return pl.DataFrame(
            [
                events["src"],
                events["dst"],
                pl.Series("p_trust", p_trust),
                _named("predicted", _predicted(answers)),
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

    def faults(self, batch: pl.DataFrame, caps: Caps) -> list[Fault]:
        return [
            Fault(place, f"too_many_{name}", f"caps.{name} is {getattr(caps, name)}")
            for name, mask in self.refused.items()
            if mask.any()
            for place in batch["place"].filter(mask)
        ]

    def trusts(self, src: Sequence[str], dst: Sequence[str]) -> list[Trust]:
        answers = self.answers()
        columns = self.answered, _predicted(answers), self.standing, *answers
        return [
            Trust(src[at], dst[at], p, SIGN_NAMES[sign + 1], cut, SIGN_NAMES[stood + 1], *seen)
            for at, sign, stood, p, cut, *seen in zip(*(c.tolist() for c in columns), strict=True)
        ]


def _predicted(answers: Answers) -> NDArray[np.int8]:
    return np.where(answers.p_trust > answers.threshold, np.int8(1), np.int8(-1))


def _named(name: str, signs: NDArray[np.int8]) -> pl.Series:
    return SIGN_COLUMN[(signs + 1).astype(np.uint32)].alias(name)
