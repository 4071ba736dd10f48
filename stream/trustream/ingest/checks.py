"""What makes an event valid, whichever reader it came through.

A bad `ts` or `id` must not prevent an erasure, so a forget is kept without that field.
"""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import polars as pl

from trustream.ingest.batch import Decoded, Fault, as_batch
from trustream.ingest.cells import nested_values
from trustream.ingest.ids import NO_ID, SELF_LINK, TOO_LONG
from trustream_core.graph.kinds import EVENT_TYPES, MAX_ID_BYTES, Kind

# A record at these limits fits in one journal record, below Kafka's default of 1 MB.
MAX_RECORD_BYTES = 512 * 1024
MAX_TEXT_BYTES = 128 * 1024
MAX_LABELS = 1000
MAX_LABEL_BYTES = 256
MAX_VECTOR = 4096

KIND_NAMES = pl.Enum(EVENT_TYPES)
NO_TIME = "is not epoch seconds, epoch milliseconds or ISO 8601"
IS_LINK = pl.col("kind").is_in([int(kind) for kind in Kind if kind.effect.is_link])
IS_FORGET = pl.col("kind").eq_missing(Kind.FORGET)
OPTIONAL = ("ts", "id")


class Check(NamedTuple):
    fails: pl.Expr
    reason: str
    detail: str  # may name the event's columns in braces


def _longer(column: str, limit: int) -> Check:
    too_long = pl.col(column).str.len_bytes() > limit
    return Check(too_long, "too_large", f"{column} is longer than {limit} bytes")


_src_bytes, _dst_bytes = (pl.col(end).str.len_bytes().fill_null(0) for end in ("src", "dst"))
_label_bytes = pl.col("labels").list.eval(pl.element().str.len_bytes().fill_null(0))
_finite = pl.col("vector").list.eval(pl.element().is_finite().fill_null(False))

EVENT_CHECKS = [
    Check(pl.col("type").is_null(), "missing_field", "type is missing"),
    Check(
        pl.col("kind").is_null(),
        "unknown_type",
        f"{{type!r:.80}} is not one of {', '.join(EVENT_TYPES)}",
    ),
    # The rule of `ids.pair_ids`, for columns. An id of the wrong type is null by now.
    Check(IS_LINK & (_src_bytes == 0), "missing_field", f"src {NO_ID}"),
    Check(IS_LINK & (_dst_bytes == 0), "missing_field", f"dst {NO_ID}"),
    Check(_src_bytes == 0, "missing_field", f"user {NO_ID}"),
    Check(~IS_LINK & (_src_bytes > MAX_ID_BYTES), "too_large", f"user {TOO_LONG}"),
    Check(_src_bytes > MAX_ID_BYTES, "too_large", f"src {TOO_LONG}"),
    Check(_dst_bytes > MAX_ID_BYTES, "too_large", f"dst {TOO_LONG}"),
    _longer("id", MAX_ID_BYTES),
    Check(IS_LINK & (pl.col("src") == pl.col("dst")), "self_link", SELF_LINK),
    Check(~pl.col("ts").is_finite(), "bad_time", f"{{time!r:.80}} {NO_TIME}"),
]

ATTRIBUTE_CHECKS = [
    _longer("name", MAX_ID_BYTES),
    _longer("text", MAX_TEXT_BYTES),
    Check(pl.col("labels").list.len() > MAX_LABELS, "too_large", f"more than {MAX_LABELS} labels"),
    Check(
        _label_bytes.list.max() > MAX_LABEL_BYTES,
        "too_large",
        f"a label is longer than {MAX_LABEL_BYTES} bytes",
    ),
    Check(_label_bytes.list.min() == 0, "bad_field", "a label is empty"),
    Check(
        pl.col("vector").list.len() > MAX_VECTOR, "too_large", f"vector is longer than {MAX_VECTOR}"
    ),
    Check(~_finite.list.all(), "bad_field", "vector holds something other than 32-bit numbers"),
]


def check(events: pl.DataFrame, faults: list[Fault], first: tuple[Check, ...] = ()) -> Decoded:
    """Split events into a batch and faults. A record is reported once, for its first fault.

    `events` has the columns of a batch, and `type` and `time` as they were written. It may lack
    all the attributes. `faults` holds those that the reader has found, and `first` its own checks.
    """
    checks = [*first, *EVENT_CHECKS, *(ATTRIBUTE_CHECKS if "labels" in events else [])]
    fails = pl.any_horizontal(c.fails for c in checks).fill_null(False)
    if events.select(fails).to_series().any():
        events = _clear_bad_forget_fields(events)
        failed = events.select(fails).to_series()
        which = pl.coalesce(pl.when(c.fails).then(i) for i, c in enumerate(checks))
        for event in events.filter(failed).with_columns(check=which).iter_rows(named=True):
            _, reason, detail = checks[event["check"]]
            faults.append(Fault(event["place"], reason, detail.format_map(event)))
        events = events.filter(~failed)
    return Decoded(as_batch(events), sorted(faults))


def to_kinds(types: pl.Series) -> pl.Series:
    """Return the `Kind` that each name stands for, in any case, or null."""
    names = types.cast(KIND_NAMES, strict=False)
    if names.has_nulls():
        names = types.str.strip_chars().str.to_lowercase().cast(KIND_NAMES, strict=False)
    return names.to_physical().cast(pl.UInt8).alias("kind")


def readable_fields(record: bytes | str, paths: Mapping[str, str]) -> bytes:
    """Return what can be read at these paths of a rejected record, as a flat JSON object.

    Python's parser takes what msgspec does not: NaN, any number, and any text.
    """
    text = record if isinstance(record, str) else record.decode(errors="surrogateescape")
    try:
        whole = json.loads(text, parse_int=lambda digits: int(digits[: MAX_ID_BYTES + 1]))
    except (ValueError, RecursionError):
        return b"{}"
    found = {}
    for field, path in paths.items():
        [nested], [flat] = (nested_values([whole], keys) for keys in (path.split("."), [path]))
        if _is_readable(field, value := flat if nested is None else nested):
            found[path] = value
    return msgspec.json.encode(found)


def with_recovered_forgets(decoded: Decoded, retried: pl.DataFrame) -> Decoded:
    """Replace faults with the forgets in `retried`, the readable parts of rejected records."""
    forgets = retried.filter(IS_FORGET)
    if forgets.is_empty():
        return decoded
    places = set(forgets["place"])
    return decoded._replace(
        batch=pl.concat([decoded.batch, forgets]).sort("place"),
        faults=[fault for fault in decoded.faults if fault.place not in places],
    )


def _clear_bad_forget_fields(events: pl.DataFrame) -> pl.DataFrame:
    """Clear each forget's time or id where a check would reject it."""
    faults = {"ts": ~pl.col("ts").is_finite(), "id": pl.col("id").str.len_bytes() > MAX_ID_BYTES}
    return events.with_columns(
        pl.when(IS_FORGET & fails).then(None).otherwise(name).alias(name)
        for name, fails in faults.items()
    )


def _is_readable(field: str, value: Any) -> bool:
    if type(value) is str:
        return len(value) <= MAX_ID_BYTES and value == value.encode(errors="replace").decode()
    if type(value) is float:
        return field != "id" and math.isfinite(value)
    if type(value) is int:
        return field != "ts" or abs(value) < 2**63
    return type(value) is bool and field not in OPTIONAL
