"""Events as JSON records: one in each Kafka record or log line."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, TypeVar

import msgspec
import numpy as np
import polars as pl

from trustream.ingest.batch import ATTRIBUTES, Decoded, Fault, place_column
from trustream.ingest.checks import (
    IS_LINK,
    MAX_RECORD_BYTES,
    check,
    readable_fields,
    to_kinds,
    with_recovered_forgets,
)
from trustream.ingest.ids import id_texts
from trustream.ingest.times import to_seconds
from trustream.records import LinkEvent, UserEvent
from trustream_core.graph.kinds import EFFECTS, EVENT_TYPES, Kind

Parsed = TypeVar("Parsed")

ENCODER = msgspec.json.Encoder()
BLOCK_RECORDS = 2048  # so few that their objects stay in the CPU's cache until they are columns
RECORDS_PER_CALL = 512  # other threads can take the GIL only between two calls
FORGET_FIELDS = {field: field for field in ("type", "user", "ts", "id")}


class _CommonFields(msgspec.Struct, gc=False):
    """The fields decoded first, from every record. `src` and `dst` are checked only in a link."""

    type: str | None = None
    src: Any = None
    dst: Any = None
    ts: float | str | None = None
    id: str | int | None = None
    trustream_ts: float | None = None


class _RecordedLink(LinkEvent):
    """A link as `record` writes it, so that a replay uses the same time as the service did."""

    trustream_ts: float | None = None


class _RecordedUser(UserEvent):
    trustream_ts: float | None = None


class _UserBody(UserEvent):
    type: str = "user"


class _UserIdBody(msgspec.Struct):
    """Only the user is decoded, so that no other field can prevent an erasure."""

    user: str | int | None = None


COMMON_DECODER = msgspec.json.Decoder(_CommonFields)
BODY_DECODERS: dict[Kind, msgspec.json.Decoder[Any]] = {
    kind: msgspec.json.Decoder(_UserBody if kind == Kind.USER else _UserIdBody)
    for kind in Kind
    if not kind.effect.is_link
}


def decode_events(
    records: Sequence[bytes] | Sequence[str], places: Iterable[int], default_type: str | None = None
) -> Decoded:
    """Decode and check JSON records, each with its place. A bad record becomes a fault.

    >>> decoded = decode_events([b'{"type":"trust","src":7,"dst":"bob"}', b"{"], range(2))
    >>> decoded.batch["src"].to_list(), [fault.reason for fault in decoded.faults]
    (['7'], ['bad_json'])
    """
    place = place_column(places)
    decoded, unparsed = _decode(records, place, default_type)
    if not unparsed:
        return decoded
    readable = [readable_fields(records[at], FORGET_FIELDS) for at in unparsed]
    retried, _ = _decode(readable, place[unparsed], default_type)
    return with_recovered_forgets(decoded, retried.batch)


def parse(
    decoder: msgspec.json.Decoder[Parsed], records: Sequence[bytes | str]
) -> tuple[list[Parsed], dict[int, tuple[str, str]]]:
    """Return the records that decode, and the reason and detail for each index that does not."""
    events: list[Parsed] = []
    broken: dict[int, tuple[str, str]] = {}
    oversized = set()
    if max(map(len, records), default=0) > MAX_RECORD_BYTES:
        oversized = {at for at, record in enumerate(records) if len(record) > MAX_RECORD_BYTES}
        records = [b"" if at in oversized else record for at, record in enumerate(records)]
    # After an error the list keeps what came before it, and the map goes on with the next record.
    decoded = map(decoder.decode, records)
    while len(events) + len(broken) < len(records):
        try:
            events.extend(islice(decoded, RECORDS_PER_CALL))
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
    """Return a JSON record for each event, which `decode_events` reads back as the same event."""
    columns = batch.select("kind", "src", "dst", "ts", "id", *ATTRIBUTES, "effective_ts")
    return [
        ENCODER.encode(
            _RecordedLink(EVENT_TYPES[kind], src, dst, ts, id, capped)
            if EFFECTS[kind].is_link
            else _RecordedUser(EVENT_TYPES[kind], src, name, labels, text, vector, ts, id, capped)
        )
        for kind, src, dst, ts, id, name, labels, text, vector, capped in columns.iter_rows()
    ]


def _decode(
    records: Sequence[bytes] | Sequence[str], place: pl.Series, default_type: str | None
) -> tuple[Decoded, list[int]]:
    """Return the decoded records, and the indexes of those whose common fields did not parse."""
    starts = range(0, max(len(records), 1), BLOCK_RECORDS)
    blocks = [_common_columns(records[at : at + BLOCK_RECORDS], default_type) for at in starts]
    broken = {
        start + at: why
        for start, (_, some) in zip(starts, blocks, strict=True)
        for at, why in some.items()
    }
    faults = [Fault(place[at], *why) for at, why in broken.items()]
    at = pl.Series("at", np.delete(np.arange(len(records)), list(broken)))
    events = pl.concat((block for block, _ in blocks), how="diagonal_relaxed", rechunk=True)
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


def _common_columns(
    records: Sequence[bytes | str], default_type: str | None
) -> tuple[pl.DataFrame, dict[int, tuple[str, str]]]:
    events, broken = parse(COMMON_DECODER, records)
    times = [event.ts for event in events]
    is_text = str in set(map(type, times))
    columns = [
        pl.Series("type", [event.type or default_type for event in events], pl.String),
        _ids("src", [event.src for event in events]),
        _ids("dst", [event.dst for event in events]),
        _ids("id", [event.id for event in events]),
        pl.Series("time", times, pl.String if is_text else pl.Float64, strict=False),
    ]
    if (effective := [event.trustream_ts for event in events]).count(None) < len(events):
        columns.append(pl.Series("effective_ts", effective, pl.Float64))
    return pl.DataFrame(columns), broken


def _ids(name: str, ids: list[Any]) -> pl.Series:
    try:
        return pl.Series(name, ids, pl.String)
    except (TypeError, OverflowError):
        return pl.Series(name, id_texts(ids), pl.String)


def _attributes(users: list[UserEvent]) -> list[pl.Series]:
    values = {name: [getattr(user, name) for user in users] for name in ATTRIBUTES}
    values["labels"] = [labels and list(map(str, labels)) for labels in values["labels"]]
    return [pl.Series(name, values[name], dtype) for name, dtype in ATTRIBUTES.items()]
