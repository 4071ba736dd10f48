"""Reads what earlier releases stored. No other module knows an old format.

A state passes two stages. `in_present_format` gives it today's parts, and it still admits events
as its own release did, which a journal of that release needs. `with_present_semantics` ends that.
Journal entries need no migration: format 1 differs only in that its keys name no format.
"""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from trustream.engine.clock import BEFORE_ANY_FORGET, WINDOW, Clock, Times
from trustream.engine.events import FORGET, QUERY, Events
from trustream.engine.state import State
from trustream.ingest.times import last_credible_date

OLD_FORMATS = (1,)
"""The earlier formats of state that can be read."""
OLD_SEMANTICS = (1,)
"""The earlier semantics versions whose journals can be applied."""

FIRST_SAVE_NUMBER = 10**11
"""A saved snapshot and its refresh share a number above this. Format 1 counted each from 1."""
YEAR_2100 = 4_102_444_800

FORMAT_1_FIELDS: dict[str, list[Any]] = {
    "paper": [("seen", "u4")],
    "default": [
        ("bias", "f4"),
        ("accumulator", "f4"),
        ("history.counts", "f4", (2,)),
        ("history.averages", "f4", (5,)),
        ("history.peers", "f4", (2, 3)),
        ("history.last.time", "u4"),
        ("history.last.tick", "u4"),
        ("streak.target", "u4"),
        ("streak.length", "u4"),
        ("tag", "u4"),
        ("seen", "u4"),
    ],
}
"""What the unnamed words of a record hold after its `row`, by preset."""
FORMAT_1_NAMES = {
    r"^shared\.head\.optimiser\.[02]\.count$": "shared.head.adam.steps",  # the two were equal
    r"^shared\.head\.optimiser\.0\.": "shared.head.adam.",
    r"^shared\.head\.age$": "shared.head.trained",
    r"\.published$": ".paper",
    r"\.blend$": ".stacking",
}
"""Patterns in the names of arrays, and what replaces them."""


def in_present_format(state: State, made: float) -> State:
    """Return a snapshot or a refresh of format 1, written at `made`, in the present format."""
    arrays = state.arrays
    for old, new in FORMAT_1_NAMES.items():
        arrays = {re.sub(old, new, name): array for name, array in arrays.items()}
    if "profiles" in state.frames:
        arrays.setdefault("label_tally", np.zeros((len(state.facts["labels"]), 3), int))
    state = replace(state, arrays=arrays)
    return _format_1_snapshot(state, made) if "users" in state.frames else state


def is_same_save(snapshot: int, refresh: int) -> bool:
    """Return whether the snapshot and the refresh with these numbers were saved together."""
    return snapshot == refresh or max(snapshot, refresh) < FIRST_SAVE_NUMBER


def with_present_semantics(state: State) -> State:
    """Drop version 1's clock, and cut a bar in the future back to the latest credible date."""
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
    """Return the clock, of either version, that exported these facts."""
    clock = Clock.of(facts)
    return _Version1Clock(clock, facts["last_date"]) if "last_date" in facts else clock


def _format_1_snapshot(state: State, made: float) -> State:
    """Name the records' fields, add the erasures' columns, and find a clock from stored dates."""
    facts, arrays, erasures = state.facts, state.arrays, state.frames["erasures"]
    if "forgets" not in erasures:
        erasures = erasures.with_columns(forgets=pl.lit(1, pl.Int64))
    erasures = erasures.with_columns(tag=pl.lit(None, pl.UInt32))  # the ids are gone

    preset, row = facts["layout"]["preset"], ("row", "f4", (facts["layout"]["signs.rank"],))
    records = arrays["records"] = arrays["records"].view([row, *FORMAT_1_FIELDS[preset]])[:, 0]
    # The stored clock is the date of the last event, however wrong that was.
    last_date, limit = facts["erasures"]["clock"], last_credible_date()
    if preset == "default":
        link_times = records["history.last.time"]
    else:  # It keeps none, but a service's last link is about as old as its snapshot.
        link_times = np.array([made] if last_date > limit and "service" in facts else [])
    dates = np.concatenate((link_times, erasures["ts"].to_numpy(), [last_date]))
    latest = np.sort(dates[(dates > 0) & (dates <= limit)])[-WINDOW:]
    clock = Clock(np.pad(latest, (0, WINDOW - len(latest)), "edge") if len(latest) else latest)
    if preset == "default":
        arrays["shared.now.time"] = now = np.array(np.nan_to_num(clock.now), np.uint32)
        if (is_future := link_times > limit).any():
            arrays["records"] = records.view(np.uint32).copy().view(records.dtype)
            arrays["records"]["history.last.time"][is_future] = now

    ours = {
        "erasures": {"key": facts["erasures"]["key"]},
        "clock": clock.export() | {"last_date": last_date},
    }
    return State(facts | ours, arrays, state.frames | {"erasures": erasures})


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
