"""What became of each of a few records, for a person to check."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Literal

import msgspec
import polars as pl

from trustream.ingest.batch import Decoded, dead_letter, start_of
from trustream.ingest.json_events import encode_events


class PreviewedRecord(msgspec.Struct, omit_defaults=True):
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
) -> list[PreviewedRecord]:
    """Return what became of the first `limit` records, among `places` and the faults."""
    faults = {fault.place: fault for fault in decoded.faults}
    shown = sorted({*islice(places, limit), *faults})[:limit]
    batch = decoded.batch.filter(pl.col("place").is_in(shown))
    events = dict(zip(batch["place"], map(msgspec.Raw, encode_events(batch)), strict=True))

    def outcome(place: int) -> PreviewedRecord:
        if place in events:
            return PreviewedRecord(origin(place), start_of(raw(place)), "event", events[place])
        if place in faults:
            letter = dead_letter(faults[place], origin(place), raw(place))
            return PreviewedRecord(outcome="rejected", **msgspec.structs.asdict(letter))
        return PreviewedRecord(origin(place), start_of(raw(place)), "skipped")

    return list(map(outcome, shown))
