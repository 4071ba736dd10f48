"""What makes an event valid, whichever reader it came through.

No fault in its `ts` or `id` may stand in the way of an erasure: a forget goes without them.

The ids in a look-up. They follow the rules of an event's, without the cost of a data frame.
"""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import polars as pl

from trustream.errors import UsageError
from trustream.ingest import cells
from trustream.ingest.batch import Decoded, Fault, as_batch
from trustream_core.graph.ids import MAX_ID_BYTES
from trustream_core.graph.kinds import EVENT_TYPES, Kind

# A record at these limits fits in one journal record, below Kafka's default of 1 MB.
MAX_RECORD_BYTES = 512 * 1024
MAX_TEXT_BYTES = 128 * 1024
MAX_LABELS = 1000
MAX_LABEL_BYTES = 256
MAX_VECTOR = 4096

KIND_NAMES = pl.Enum(EVENT_TYPES)


class Check(NamedTuple):
    fails: pl.Expr
    reason: str
    detail: str  # may name the event's columns in braces


def to_kinds(types: pl.Series) -> pl.Series:
    """The `Kind` that each name stands for, in any case, or null."""
    names = types.cast(KIND_NAMES, strict=False)
    if names.has_nulls():
        names = types.str.strip_chars().str.to_lowercase().cast(KIND_NAMES, strict=False)
    return names.to_physical().cast(pl.UInt8).alias("kind")


def _absent(column: str) -> pl.Expr:
    return pl.col(column).str.len_bytes().fill_null(0) == 0


def _longer(column: str, limit: int) -> Check:
    too_long = pl.col(column).str.len_bytes() > limit
    return Check(too_long, "too_large", f"{column} is longer than {limit} bytes")


NO_ID = "is missing, empty, or neither text nor an integer"
NO_TIME = "is not epoch seconds, epoch milliseconds or ISO 8601"
IS_LINK = pl.col("kind").is_in([int(kind) for kind in Kind if kind.effect.is_link])

EVENT_CHECKS = [
    Check(pl.col("type").is_null(), "missing_field", "type is missing"),
    Check(
        pl.col("kind").is_null(),
        "unknown_type",
        f"{{type!r:.80}} is not one of {', '.join(KIND_NAMES.categories)}",
    ),
    Check(IS_LINK & _absent("src"), "missing_field", f"src {NO_ID}"),
    Check(IS_LINK & _absent("dst"), "missing_field", f"dst {NO_ID}"),
    Check(_absent("src"), "missing_field", f"user {NO_ID}"),
    Check(
        ~IS_LINK & _longer("src", MAX_ID_BYTES).fails,
        "too_large",
        f"user is longer than {MAX_ID_BYTES} bytes",
    ),
    *(_longer(column, MAX_ID_BYTES) for column in ("src", "dst", "id")),
    Check(IS_LINK & (pl.col("src") == pl.col("dst")), "self_link", "src and dst are the same user"),
    Check(~pl.col("ts").is_finite(), "bad_time", f"{{time!r:.80}} {NO_TIME}"),
]

_label_bytes = pl.col("labels").list.eval(pl.element().str.len_bytes().fill_null(0))
_finite = pl.col("vector").list.eval(pl.element().is_finite().fill_null(False))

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
        events = without_faults(events)
        failed = events.select(fails).to_series()
        which = pl.coalesce(pl.when(c.fails).then(i) for i, c in enumerate(checks))
        for event in events.filter(failed).with_columns(check=which).iter_rows(named=True):
            _, reason, detail = checks[event["check"]]
            faults.append(Fault(event["place"], reason, detail.format_map(event)))
        events = events.filter(~failed)
    return Decoded(as_batch(events), sorted(faults))


IS_FORGET = pl.col("kind").eq_missing(Kind.FORGET)
OPTIONAL = ("ts", "id")


def without_faults(events: pl.DataFrame) -> pl.DataFrame:
    """Clear each forget's time or id where a check would reject it."""
    faults = {"ts": ~pl.col("ts").is_finite(), "id": pl.col("id").str.len_bytes() > MAX_ID_BYTES}
    return events.with_columns(
        pl.when(IS_FORGET & fails).then(None).otherwise(name).alias(name)
        for name, fails in faults.items()
    )


def readable_fields(record: bytes | str, paths: Mapping[str, str]) -> bytes:
    """A flat JSON object of what can be read at these fields' paths, in a record that is refused.

    Python's parser takes what the quick one does not: NaN, any number, and any text.
    """
    text = record if isinstance(record, str) else record.decode(errors="surrogateescape")
    try:
        whole = json.loads(text, parse_int=lambda digits: int(digits[: MAX_ID_BYTES + 1]))
    except (ValueError, RecursionError):
        return b"{}"
    found = {}
    for field, path in paths.items():
        [nested], [flat] = (cells.inside([whole], keys) for keys in (path.split("."), [path]))
        if _is_readable(field, value := flat if nested is None else nested):
            found[path] = value
    return msgspec.json.encode(found)


def rescued(decoded: Decoded, retried: pl.DataFrame) -> Decoded:
    """`retried` is what the readable parts of some rejected records gave. Its forgets are kept."""
    forgets = retried.filter(IS_FORGET)
    if forgets.is_empty():
        return decoded
    places = set(forgets["place"])
    return decoded._replace(
        batch=pl.concat([decoded.batch, forgets]).sort("place"),
        faults=[fault for fault in decoded.faults if fault.place not in places],
    )


def _is_readable(field: str, value: Any) -> bool:
    if type(value) is str:
        return len(value) <= MAX_ID_BYTES and value == value.encode(errors="replace").decode()
    if type(value) is float:
        return field != "id" and math.isfinite(value)
    if type(value) is int:
        return field != "ts" or abs(value) < 2**63
    return type(value) is bool and field not in OPTIONAL


def user_id(user: str | int, name: str = "user") -> str:
    """`name` is what a message calls it.

    >>> user_id(2**64 - 1)
    '18446744073709551615'
    """
    text = str(user)
    try:
        size = len(text.encode())
    except UnicodeError:
        raise UsageError(f"{name} is not UTF-8") from None
    if not size:
        raise UsageError(f"{name} is empty")
    if size > MAX_ID_BYTES:
        raise UsageError(f"{name} is longer than {MAX_ID_BYTES} bytes")
    return text


def pair_ids(src: str | int, dst: str | int) -> tuple[str, str]:
    src, dst = user_id(src, "src"), user_id(dst, "dst")
    if src == dst:
        raise UsageError("src and dst are the same user")
    return src, dst
