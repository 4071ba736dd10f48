"""What makes an event valid, whichever reader it came through."""

from typing import NamedTuple

import polars as pl

from trustream.codec.batch import Decoded, Fault, as_batch
from trustream.codec.forgets import without_faults
from trustream.records import EVENT_TYPES
from trustream_core.ids import MAX_ID_BYTES
from trustream_core.kinds import Kind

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
IS_LINK = pl.col("kind") < Kind.USER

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
