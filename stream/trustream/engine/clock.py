"""Gives each event the time that every part of the engine goes by."""

import math
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from trustream.engine.events import FORGET, QUERY, Events
from trustream.ingest.times import DAY, HORIZON, last_credible_date

WINDOW, QUORUM = 32, 8
"""A date is confirmed once `QUORUM` of the last `WINDOW` dates have reached it."""
BEFORE_ANY_FORGET = 0.0


class Times(NamedTuple):
    effective: NDArray[np.float64]
    """Each event's date, or the clock if it has no credible one. NaN if there is no clock yet."""
    against_forgets: NDArray[np.float64]
    """Of a forget, the last date that it bars. NaN for an event that no forget bars."""


class Clock:
    """The latest recent date that is at most a day past a confirmed one.

    It depends on the last `WINDOW` dates alone. So a few wrong dates cannot move it, it follows a
    gap of any length, and it comes back after a long run of wrong ones. It is never changed in
    place, so copies of an engine can share it.
    """

    def __init__(self, dates: NDArray[np.float64]) -> None:
        """`dates` are the last `WINDOW` credible ones but for those of queries, or else none."""
        self._dates = dates

    @classmethod
    def of(cls, facts: dict[str, Any]) -> Self:
        """Restore what `export` gave."""
        return cls(np.array(facts["dates"], float))

    def export(self) -> dict[str, Any]:
        return {"dates": self._dates.tolist()}

    @cached_property
    def now(self) -> float:
        """The clock's time, or NaN before the first date."""
        return _latest(self._dates[None], DAY).item() if len(self._dates) else math.nan

    def after(self, events: Events) -> tuple["Clock", Times]:
        """Return the clock after these events, and their times."""
        kinds, _, dates = events
        is_future = dates > last_credible_date()
        is_dated = (dates > 0) ^ is_future
        moves = is_dated & (kinds != QUERY)
        new = dates[moves]
        earlier = self._dates if len(self._dates) else new[:1].repeat(WINDOW)
        recent = np.concatenate((earlier, new))
        clock = Clock(recent[-WINDOW:].copy()) if len(new) else self
        if is_dated.all():
            return clock, Times(dates, dates)

        # An event from the future may have been sent at any time, so it must bring nobody back.
        against_forgets = np.where(is_future, BEFORE_ANY_FORGET, dates)
        effective = np.where(is_dated, dates, self.now)
        if len(new):
            moved = moves.cumsum()
            later = (~is_dated & (moved > 0)).nonzero()[0]
            effective[later] = _latest_after(recent, moved[later], DAY)
        forgets = ((kinds == FORGET) & ~is_dated).nonzero()[0]
        if len(forgets):
            # It does not wait for a quorum: after a quiet month, one event is enough to be barred.
            moved = moves.cumsum()[forgets]
            has_clock = (moved > 0) | bool(len(self._dates))
            against_forgets[forgets] = BEFORE_ANY_FORGET
            against_forgets[forgets[has_clock]] = _latest_after(recent, moved[has_clock], HORIZON)
        return clock, Times(effective, against_forgets)


def _latest(windows: NDArray[np.float64], reach: float) -> NDArray[np.float64]:
    """Return each row's latest date that is at most `reach` past a confirmed one."""
    top = np.sort(windows, axis=1)[:, -QUORUM:]
    return np.where(top <= top[:, :1] + reach, top, 0).max(axis=1)


def _latest_after(
    recent: NDArray[np.float64], counts: NDArray[np.intp], reach: float
) -> NDArray[np.float64]:
    """Return `_latest` once the window has moved on through `recent` by each of these counts."""
    if not len(counts):
        return np.zeros(0)
    distinct, places = np.unique(counts, return_inverse=True)
    return _latest(sliding_window_view(recent, WINDOW)[distinct], reach)[places]
