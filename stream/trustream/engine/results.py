"""Turns the kernels' outputs into faults, and into predictions as a frame or as records."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.engine.events import Link
from trustream.ingest.batch import PREDICTIONS, SIGN, Fault
from trustream.records import Trust
from trustream.settings.schema import Caps
from trustream_core.signs.loop import ANSWER, SIGN_OF_KIND

SIGN_NAMES: list[Any] = ["distrust", None, "trust"]
"""Of -1, 0 and 1."""
SIGN_COLUMN = pl.Series(SIGN_NAMES, dtype=SIGN)
FOR_TRUST = ANSWER[["p_trust", "predicted", "threshold", "standing", "src_seen", "dst_seen"]]

PendingAnswers = Callable[[], NDArray[np.void]]
"""Waits for the sign model."""


class StepResult(NamedTuple):
    resolved: NDArray[np.void]
    answers: PendingAnswers

    def faults(
        self, batch: pl.DataFrame, over_label_cap: NDArray[np.bool_], caps: Caps
    ) -> list[Fault]:
        """Return a fault for each event that was over a cap."""
        marks = {name: self.resolved[f"too_many_{name}"] for name in ("users", "links")}
        return [
            Fault(place, f"too_many_{name}", f"caps.{name} is {getattr(caps, name)}")
            for name, refused in (marks | {"labels": over_label_cap}).items()
            if refused.any()
            for place in batch["place"].filter(refused != 0)
        ]


def predictions(parts: list[tuple[PendingAnswers, pl.DataFrame, int]]) -> pl.DataFrame:
    """Return one frame of predictions, from parts of (answers, their events, first `seq`)."""
    frames = [_frame(answers(), batch, first_seq) for answers, batch, first_seq in parts]
    return pl.concat(frames or [PREDICTIONS.to_frame()])


def trusts(links: list[Link], answers: NDArray[np.void]) -> list[Trust]:
    """Return a record for each link that got an answer."""
    both = zip(links, answers.view(FOR_TRUST).tolist(), strict=True)
    return [
        Trust(src, dst, p_trust, SIGN_NAMES[sign + 1], cut, SIGN_NAMES[stood + 1], *seen)
        for (_, src, dst, _), (p_trust, sign, cut, stood, *seen) in both
        if sign
    ]


def _frame(answers: NDArray[np.void], batch: pl.DataFrame, first_seq: int) -> pl.DataFrame:
    if not answers["predicted"].all():
        answered = answers["predicted"].nonzero()[0]
        batch, answers = batch[answered], answers.take(answered)

    def column(name: str) -> pl.Series:
        return pl.Series(name, np.ascontiguousarray(answers[name]))

    return pl.DataFrame(
        [
            batch["src"],
            batch["dst"],
            column("p_trust"),
            _named("predicted", answers["predicted"]),
            column("threshold"),
            _named("actual", SIGN_OF_KIND.take(batch["kind"].to_numpy())),
            _named("standing", answers["standing"]),
            column("src_seen"),
            column("dst_seen"),
            batch["ts"],
            batch["id"],
            pl.Series("seq", np.arange(first_seq, first_seq + len(batch))),
        ]
    )


def _named(name: str, signs: NDArray[np.signedinteger]) -> pl.Series:
    return SIGN_COLUMN[(signs + 1).astype(np.uint32)].alias(name)
