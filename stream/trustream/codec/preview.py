"""What became of each of a few records, for a person to check."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Literal

import msgspec
import polars as pl

from trustream.codec.batch import Decoded
from trustream.codec.json_events import encode_events
from trustream.codec.results import dead_letter, start_of


class Outcome(msgspec.Struct, omit_defaults=True):
    origin: str
    raw: str
    outcome: Literal["event", "skipped", "rejected"]
    event: msgspec.Raw = msgspec.Raw()
    reason: str | None = None
    detail: str | None = None


def outcomes(
    decoded: Decoded,
    places: Iterable[int],
    limit: int,
    origin: Callable[[int], str],
    raw: Callable[[int], bytes | str],
) -> list[Outcome]:
    """For the first `limit` records, of the faults and of those at `places`."""
    faults = {fault.place: fault for fault in decoded.faults}
    shown = sorted({*islice(places, limit), *faults})[:limit]
    batch = decoded.batch.filter(pl.col("place").is_in(shown))
    events = dict(zip(batch["place"], map(msgspec.Raw, encode_events(batch)), strict=True))

    def outcome(place: int) -> Outcome:
        if place in events:
            return Outcome(origin(place), start_of(raw(place)), "event", events[place])
        if place in faults:
            letter = dead_letter(faults[place], origin(place), raw(place))
            return Outcome(outcome="rejected", **msgspec.structs.asdict(letter))
        return Outcome(origin(place), start_of(raw(place)), "skipped")

    return list(map(outcome, shown))
