"""The forms in which callers learn the fates of their events."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.codec.batch import SIGN, Fault
from trustream.engine.events import Link
from trustream.records import Trust
from trustream.settings.caps import Caps
from trustream_core.advance import TAUGHT
from trustream_core.links import SIGNS

SIGN_NAMES: list[Any] = ["distrust", None, "trust"]
"""Of -1, 0 and 1."""
SIGN_COLUMN = pl.Series(SIGN_NAMES, dtype=SIGN)
STANDING_NAMES = [SIGN_NAMES[sign + 1] for sign in SIGNS]


def predictions(batch: pl.DataFrame, fates: NDArray[np.void], first_seq: int) -> pl.DataFrame:
    if not fates["predicted"].all():
        answered = fates["predicted"].nonzero()[0]
        batch, fates = batch[answered], fates.take(answered)

    def column(name: str) -> pl.Series:
        return pl.Series(name, np.ascontiguousarray(fates[name]))

    return pl.DataFrame(
        [
            batch["src"],
            batch["dst"],
            column("p_trust"),
            _named("predicted", fates["predicted"]),
            column("threshold"),
            _named("actual", TAUGHT.take(batch["kind"].to_numpy())),
            _named("standing", SIGNS.take(fates["forward"])),
            column("src_seen"),
            column("dst_seen"),
            batch["ts"],
            batch["id"],
            pl.Series("seq", np.arange(first_seq, first_seq + len(batch))),
        ]
    )


def faults(batch: pl.DataFrame, refused: dict[str, NDArray[Any]], caps: Caps) -> list[Fault]:
    """`refused` marks, for each cap, the events that would have passed it."""
    return [
        Fault(place, f"too_many_{name}", f"caps.{name} is {getattr(caps, name)}")
        for name, marks in refused.items()
        if marks.any()
        for place in batch["place"].filter(marks != 0)
    ]


def trusts(links: list[Link], fates: NDArray[np.void]) -> list[Trust]:
    return [
        Trust(src, dst, p_trust, SIGN_NAMES[sign + 1], cut, STANDING_NAMES[forward], *seen)
        for (_, src, dst, _), (_, _, _, _, forward, _, _, sign, p_trust, cut, *seen) in zip(
            links, fates.tolist(), strict=True
        )
        if sign
    ]


def _named(name: str, signs: NDArray[np.signedinteger]) -> pl.Series:
    return SIGN_COLUMN[(signs + 1).astype(np.uint32)].alias(name)
