"""Events as JSON records: one in each Kafka record or log line."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, TypeVar

import msgspec
import numpy as np
import polars as pl

from trustream.ingest.batch import ATTRIBUTES, Decoded, Fault
from trustream.ingest.checks import (
    IS_LINK,
    KIND_NAMES,
    MAX_RECORD_BYTES,
    check,
    readable_fields,
    rescued,
    to_kinds,
)
from trustream.ingest.times import to_seconds
from trustream.records import LinkEvent, UserEvent
from trustream_core.graph.kinds import EFFECTS, Kind

Event = TypeVar("Event")

ENCODER = msgspec.json.Encoder()
PIECE = 2048
"""Records whose Python objects stay in the cache until they have become columns."""
HANDFUL = 512
"""Records decoded between two chances for other threads to take the GIL."""
FORGET_FIELDS = {field: field for field in ("type", "user", "ts", "id")}


class _Head(msgspec.Struct, gc=False):
    """What every event is read as first. Only a link can be at fault for its src or dst."""

    type: str | None = None
    src: Any = None
    dst: Any = None
    ts: float | str | None = None
    id: str | int | None = None
    trustream_ts: float | None = None


class _RecordedLink(LinkEvent):
    """As `record` writes it, so that a replay goes by the same time as the service did."""

    trustream_ts: float | None = None


class _RecordedUser(UserEvent):
    trustream_ts: float | None = None


class _User(UserEvent):
    type: str = "user"


class _Forget(msgspec.Struct):
    """No other field may stand in the way of an erasure."""

    user: str | int | None = None


HEAD_DECODER = msgspec.json.Decoder(_Head)
BODY_DECODERS: dict[Kind, msgspec.json.Decoder[Any]] = {
    Kind.USER: msgspec.json.Decoder(_User),
    Kind.FORGET: msgspec.json.Decoder(_Forget),
}


def decode_events(
    records: Sequence[bytes] | Sequence[str], places: Iterable[int], default_type: str | None = None
) -> Decoded:
    """Decode records, each of which has a place. A bad record costs only itself.

    >>> decoded = decode_events([b'{"type":"trust","src":7,"dst":"bob"}', b"{"], range(2))
    >>> decoded.batch["src"].to_list(), [fault.reason for fault in decoded.faults]
    (['7'], ['bad_json'])
    """
    place = _places(places)
    decoded, refused = _decode(records, place, default_type)
    if not refused:
        return decoded
    readable = [readable_fields(records[at], FORGET_FIELDS) for at in refused]
    return rescued(decoded, _decode(readable, place[refused], default_type)[0].batch)


def _decode(
    records: Sequence[bytes] | Sequence[str], place: pl.Series, default_type: str | None
) -> tuple[Decoded, list[int]]:
    """Also gives the indexes of the records whose head could not be read."""
    starts = range(0, max(len(records), 1), PIECE)
    pieces = [_heads(records[start : start + PIECE], default_type) for start in starts]
    broken = {
        start + at: why
        for start, (_, some) in zip(starts, pieces, strict=True)
        for at, why in some.items()
    }
    faults = [Fault(place[at], *why) for at, why in broken.items()]
    at = pl.Series("at", np.delete(np.arange(len(records)), list(broken)))
    events = pl.concat((heads for heads, _ in pieces), how="diagonal_relaxed", rechunk=True)
    events = events.hstack(
        [at, place[at], to_kinds(events["type"]), to_seconds(events["time"]).alias("ts")]
    )
    if any((events["kind"] == kind).any() for kind in BODY_DECODERS):
        parts = [events.filter(IS_LINK.fill_null(True))]
        for kind, decoder in BODY_DECODERS.items():
            part = events.filter(events["kind"] == kind).drop("dst")
            bodies, unread = parse(decoder, [records[i] for i in part["at"]])
            faults += [Fault(part["place"][i], *why) for i, why in unread.items()]
            part = part[np.delete(np.arange(len(part)), list(unread))]
            attributes = _attributes(bodies) if kind == Kind.USER else []
            parts.append(
                part.with_columns(_ids("src", [body.user for body in bodies]), *attributes)
            )
        events = pl.concat(parts, how="diagonal").sort("at")
    return check(events, faults), list(broken)


def parse(
    decoder: msgspec.json.Decoder[Event], records: Sequence[bytes | str]
) -> tuple[list[Event], dict[int, tuple[str, str]]]:
    """The records that decode, and the reason and detail for each index that does not."""
    events: list[Event] = []
    broken: dict[int, tuple[str, str]] = {}
    oversized = set()
    if max(map(len, records), default=0) > MAX_RECORD_BYTES:
        oversized = {at for at, record in enumerate(records) if len(record) > MAX_RECORD_BYTES}
        records = [b"" if at in oversized else record for at, record in enumerate(records)]
    # After an error the list keeps what came before it, and the map goes on with the next record.
    decoded = map(decoder.decode, records)
    while len(events) + len(broken) < len(records):
        try:
            events.extend(islice(decoded, HANDFUL))
            continue
        except UnicodeError:
            why = "bad_encoding", "the record is not UTF-8"
        except msgspec.ValidationError as error:
            why = "bad_field", str(error)
        except msgspec.DecodeError as error:
            why = "bad_json", str(error)
        except RecursionError:
            why = "too_large", "the record is nested too deeply"
        broken[len(events) + len(broken)] = why
    too_large = "too_large", f"the record is longer than {MAX_RECORD_BYTES} bytes"
    return events, broken | dict.fromkeys(oversized, too_large)


def encode_events(batch: pl.DataFrame) -> list[bytes]:
    """A record for each event, which `decode_events` reads back as the same event."""
    names = KIND_NAMES.categories.to_list()
    columns = batch.select("kind", "src", "dst", "ts", "id", *ATTRIBUTES, "effective_ts")
    return [
        ENCODER.encode(
            _RecordedLink(names[kind], src, dst, ts, id, effective)
            if EFFECTS[kind].is_link
            else _RecordedUser(names[kind], src, name, labels, text, vector, ts, id, effective)
        )
        for kind, src, dst, ts, id, name, labels, text, vector, effective in columns.iter_rows()
    ]


def _heads(
    records: Sequence[bytes | str], default_type: str | None
) -> tuple[pl.DataFrame, dict[int, tuple[str, str]]]:
    heads, broken = parse(HEAD_DECODER, records)
    times = [head.ts for head in heads]
    is_text = str in set(map(type, times))
    columns = [
        pl.Series("type", [head.type or default_type for head in heads], pl.String),
        _ids("src", [head.src for head in heads]),
        _ids("dst", [head.dst for head in heads]),
        _ids("id", [head.id for head in heads]),
        pl.Series("time", times, pl.String if is_text else pl.Float64, strict=False),
    ]
    if (effective := [head.trustream_ts for head in heads]).count(None) < len(heads):
        columns.append(pl.Series("effective_ts", effective, pl.Float64))
    return pl.DataFrame(columns), broken


def _places(places: Iterable[int]) -> pl.Series:
    if isinstance(places, range):
        places = np.arange(places.start, places.stop, places.step)
    return pl.Series("place", places, pl.UInt64)


def _ids(name: str, ids: list[Any]) -> pl.Series:
    try:
        return pl.Series(name, ids, pl.String)
    except (TypeError, OverflowError):
        texts = [id if type(id) is str else str(id) if type(id) is int else None for id in ids]
        return pl.Series(name, texts, pl.String)


def _attributes(users: list[UserEvent]) -> list[pl.Series]:
    labels = [user.labels and [str(label) for label in user.labels] for user in users]
    values: dict[str, list[Any]] = {
        "name": [user.name for user in users],
        "labels": labels,
        "text": [user.text for user in users],
        "vector": [user.vector for user in users],
    }
    return [pl.Series(name, values[name], dtype) for name, dtype in ATTRIBUTES.items()]
