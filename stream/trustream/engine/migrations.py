"""All that is known of what earlier releases stored.

A state passes two stages. `in_present_format` gives it today's parts, and it still admits events
as its own release did, which a journal of that release needs. `with_present_semantics` ends that.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from trustream.engine.clock import BEFORE_ANY_FORGET, WINDOW, Clock, Times
from trustream.engine.events import FORGET, QUERY, Events
from trustream.engine.state import State
from trustream.ingest.times import last_credible_date

OLD_FORMATS = (1,)
"""Of the states that can be read."""
OLD_SEMANTICS = (1,)
"""Of the journals that can be applied."""

YEAR_2100 = 4_102_444_800
TIME_WORD = 15
"""In a format 1 record of the default model, the time of its last link is this far past its row."""


def in_present_format(state: State) -> State:
    """Of a state in one of the `OLD_FORMATS`."""
    if "erasures" not in state.frames:  # a refresh, which has not changed
        return state
    erasures, facts = state.frames["erasures"], state.facts
    if "forgets" not in erasures:
        erasures = erasures.with_columns(forgets=pl.lit(1, pl.Int64))
    erasures = erasures.with_columns(tag=pl.lit(None, pl.UInt32))  # the ids are gone

    last_date, arrays = facts["erasures"]["clock"], dict(state.arrays)
    has_times = facts["layout"]["preset"] == "default"
    word = facts["layout"]["signs.rank"] + TIME_WORD
    link_times = arrays["records"][:, word] if has_times else np.zeros(0)
    # The stored clock is the date of the last event, however wrong that was.
    limit = last_credible_date()
    dates = np.concatenate((link_times, erasures["ts"].to_numpy(), [last_date]))
    latest = np.sort(dates[(dates > 0) & (dates <= limit)])[-WINDOW:]
    clock = Clock(np.pad(latest, (0, WINDOW - len(latest)), "edge") if len(latest) else latest)
    if has_times:
        arrays["shared.now.time"] = now = np.array(np.nan_to_num(clock.now), np.uint32)
        if (is_future := link_times > limit).any():
            arrays["records"] = arrays["records"].copy()
            arrays["records"][is_future, word] = now

    ours = {
        "erasures": {"key": facts["erasures"]["key"]},
        "clock": clock.export() | {"last_date": last_date},
    }
    return State(facts | ours, arrays, state.frames | {"erasures": erasures})


def with_present_semantics(state: State) -> State:
    """A bar that reaches into the future is cut back to the latest credible date."""
    if "last_date" not in state.facts["clock"]:
        return state
    clock, until = Clock.of(state.facts["clock"]), pl.col("ts")
    latest = max(clock.export()["dates"], default=BEFORE_ANY_FORGET)
    healed = pl.when(until > last_credible_date()).then(latest).otherwise(until)
    return replace(
        state,
        facts=state.facts | {"clock": clock.export()},
        frames=state.frames | {"erasures": state.frames["erasures"].with_columns(ts=healed)},
    )


def clock_of(facts: dict[str, Any]) -> Clock:
    """The clock that gave these facts."""
    clock = Clock.of(facts)
    return _Version1Clock(clock, facts["last_date"]) if "last_date" in facts else clock


class _Version1Clock(Clock):
    """Forgets go by semantics version 1: any date before 2100 counts, and moves the clock."""

    def __init__(self, present: Clock, last_date: float) -> None:
        super().__init__(present._dates)
        self._last_date = last_date

    def export(self) -> dict[str, Any]:
        return super().export() | {"last_date": self._last_date}

    def after(self, events: Events) -> tuple[Clock, Times]:
        kinds, _, dates = events
        present, times = super().after(events)
        dated = ((dates > 0) & (dates < YEAR_2100) & (kinds != QUERY)).nonzero()[0]
        forgets = (kinds == FORGET).nonzero()[0]
        last_dates, dates = np.append(self._last_date, dates[dated]), dates.copy()
        dates[forgets] = last_dates[dated.searchsorted(forgets, "right")]
        clock = _Version1Clock(present, float(last_dates[-1]))
        return clock, times._replace(against_forgets=dates)
