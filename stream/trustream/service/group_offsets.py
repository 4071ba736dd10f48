"""When the input group's offsets move. They serve lag tools alone, and cost two round trips."""

from trustream.kafka.cluster import Offsets
from trustream.service.timer import Every

SHOW_SECONDS = 0.25


class GroupOffsets:
    def __init__(self) -> None:
        self._shown: Offsets | None = None
        self._timer = Every(SHOW_SECONDS)

    def are_due(self, reached: Offsets, *, busy: bool) -> bool:
        """Now and then while input flows, and once it stops. They then count as committed."""
        due = reached != self._shown and (not busy or self._timer.is_due())
        if due:
            self._shown = reached
        return due
