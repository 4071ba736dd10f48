"""The sign model's answers as a frame of predictions."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.codec.batch import SIGN
from trustream_core.kinds import Kind
from trustream_core.signs.loop import Answers

SIGNS = np.array([{Kind.TRUST: 1, Kind.DISTRUST: -1}.get(kind, 0) for kind in Kind], np.int8)
"""The sign that each kind of event teaches."""

_NAMES = pl.Series(["distrust", None, "trust"], dtype=SIGN)


def predictions(
    events: pl.DataFrame, answers: Answers, standing: NDArray[np.int8], first_seq: int
) -> pl.DataFrame:
    predicted = np.where(answers.p_trust > answers.threshold, 1, -1)
    return pl.DataFrame(
        [
            events["src"],
            events["dst"],
            pl.Series("p_trust", answers.p_trust),
            _named("predicted", predicted),
            pl.Series("threshold", answers.threshold),
            _named("actual", SIGNS[events["kind"].to_numpy()]),
            _named("standing", standing),
            pl.Series("src_seen", answers.src_seen),
            pl.Series("dst_seen", answers.dst_seen),
            events["ts"],
            events["id"],
            pl.Series("seq", np.arange(first_seq, first_seq + len(events))),
        ]
    )


def _named(name: str, signs: NDArray[np.signedinteger]) -> pl.Series:
    return _NAMES.gather(pl.Series((signs + 1).astype(np.uint32))).alias(name)
