"""What a run read, and how well it predicted."""

from collections.abc import Sequence
from typing import Any

import msgspec

from trustream.errors import UsageError
from trustream.records import DeadLetter


class ReadCounts(msgspec.Struct, kw_only=True):
    """Each record that was read is in `events`, `skipped` or `rejected`."""

    events: int = 0
    skipped: int = 0
    rejected: int = 0
    rejected_by_reason: dict[str, int] = {}
    first_rejected: str | None = None
    doubts: list[str] = []
    """Warnings about input that was accepted."""

    def count(self, events: int, skipped: int, rejected: Sequence[DeadLetter]) -> None:
        self.events += events
        self.skipped += skipped
        self.rejected += len(rejected)
        by_reason = self.rejected_by_reason
        for letter in rejected:
            by_reason[letter.reason] = by_reason.get(letter.reason, 0) + 1
            self.first_rejected = self.first_rejected or f"{letter.origin}: {letter.detail}"

    def conclude(self, warnings: list[str]) -> None:
        """Keep the reader's warnings, and fail if no event was valid."""
        self.doubts = warnings
        if not self.events:
            why = f". The first: {self.first_rejected}" if self.rejected else ""
            raise UsageError(
                f"no valid event: {self.skipped} skipped, {self.rejected} rejected{why}"
            )

    def warnings(self) -> list[str]:
        rejected = f"{self.rejected:,} rejected. The first: {self.first_rejected}"
        return [rejected, *self.doubts] if self.rejected else self.doubts


class Summary(ReadCounts, kw_only=True):
    """The content of `summary.json`."""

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
