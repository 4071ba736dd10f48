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
"""A date is confirmed once `QUORUM` of the last `WINDOW` dates have reached it, or half of them
while there are fewer than twice `QUORUM`."""
BEFORE_ANY_FORGET = 0.0


class Times(NamedTuple):
    effective: NDArray[np.float64]
    """Each event's date, or the clock if it has no credible one. NaN if there is no clock yet."""
    against_forgets: NDArray[np.float64]
    """For a forget, the last date that it bars. For any other event, the date that is compared
    with the forgets of its users, or NaN if none of them bars it."""


class Clock:
    """The latest recent date that is at most a day past a confirmed one.

    It depends on the last `WINDOW` dates alone. So a few wrong dates cannot move it, it follows a
    gap of any length, and it comes back after a long run of wrong ones. It is never changed in
    place, so copies of an engine can share it.
    """

    def __init__(self, dates: NDArray[np.float64]) -> None:
        """`dates` are the last credible ones, at most `WINDOW`. Those of queries do not count."""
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
        recent = np.concatenate((self._dates, new))
        clock = Clock(recent[-WINDOW:].copy()) if len(new) else self
        if is_dated.all():
            return clock, Times(dates, dates)

        # An event from the future may have been sent at any time, so it must bring nobody back.
        against_forgets = np.where(is_future, BEFORE_ANY_FORGET, dates)
        effective = np.where(is_dated, dates, self.now)
        if len(new):
            moved = moves.cumsum()
            later = (~is_dated & (moved > 0)).nonzero()[0]
            effective[later] = _latest_after(recent, len(self._dates) + moved[later], DAY)
        forgets = ((kinds == FORGET) & ~is_dated).nonzero()[0]
        if len(forgets):
            # Past the clock, which after a quiet month would not yet cover the user's last event.
            counts = len(self._dates) + moves.cumsum()[forgets]
            against_forgets[forgets] = _latest_after(recent, counts, HORIZON)
        return clock, Times(effective, against_forgets)


def _latest(windows: NDArray[np.float64], reach: float) -> NDArray[np.float64]:
    """Return each row's latest date that is at most `reach` past a confirmed one. 0 is no date."""
    top = np.sort(windows, axis=1)[:, -QUORUM:]
    quorums = np.clip((np.count_nonzero(windows, axis=1) + 1) // 2, 1, QUORUM)
    confirmed = np.take_along_axis(top, -quorums[:, None], axis=1)
    return np.where(top <= confirmed + reach, top, 0).max(axis=1)


def _latest_after(
    recent: NDArray[np.float64], counts: NDArray[np.intp], reach: float
) -> NDArray[np.float64]:
    """Return `_latest` as it was after each of these numbers of the dates in `recent`."""
    if not len(counts):
        return np.zeros(0)
    distinct, places = np.unique(counts, return_inverse=True)
    windows = sliding_window_view(np.concatenate((np.zeros(WINDOW), recent)), WINDOW)
    return _latest(windows[distinct], reach)[places]
