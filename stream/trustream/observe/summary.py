"""What a replay read, and how well it predicted."""

from collections.abc import Sequence
from typing import Any

import msgspec

from trustream.records import DeadLetter


class Summary(msgspec.Struct, kw_only=True):
    """`summary.json`. Each record that was read is in `events`, `skipped` or `rejected`."""

    events: int = 0
    skipped: int = 0
    rejected: int = 0
    rejected_by_reason: dict[str, int] = {}
    first_rejected: str | None = None
    doubts: list[str] = []
    predictions: int = 0
    scored: int = 0
    """The predictions behind the four scores: neither queries nor repeats."""
    auc: float | None = None
    macro_f1: float | None = None
    log_loss: float | None = None
    calibration_error: float | None = None
    threshold: float | None = None
    drifts: int = 0
    users: int = 0
    links: int = 0
    profiles: int = 0
    profile_f1: float | None = None
    seconds: float = 0.0
    settings: dict[str, Any] = {}

    def count(self, predictions: int, rejected: Sequence[DeadLetter]) -> None:
        self.predictions += predictions
        self.rejected += len(rejected)
        for letter in rejected:
            self.rejected_by_reason[letter.reason] = (
                self.rejected_by_reason.get(letter.reason, 0) + 1
            )
            self.first_rejected = self.first_rejected or f"{letter.origin}: {letter.detail}"
