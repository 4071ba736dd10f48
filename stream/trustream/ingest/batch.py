"""The columnar forms in which events, faults and predictions travel.

Predictions and dead letters as JSON records.
"""

import io
from typing import NamedTuple

import polars as pl

from trustream.records import DeadLetter

ATTRIBUTES = pl.Schema(
    {
        "name": pl.String(),
        "labels": pl.List(pl.String),
        "text": pl.String(),
        "vector": pl.List(pl.Float32),
    }
)

BATCH = pl.Schema(
    {
        "place": pl.UInt64(),  # where it was read: a number that only its reader interprets
        "kind": pl.UInt8(),
        "src": pl.String(),  # also the user of a `user` or `forget` event
        "dst": pl.String(),
        "ts": pl.Float64(),  # epoch seconds
        "id": pl.String(),
        **ATTRIBUTES,
        "effective_ts": pl.Float64(),  # where the service found `ts` to be later than its record
    }
)
NULLS = {name: pl.Series(name, [None], dtype) for name, dtype in BATCH.items()}

SIGN = pl.Enum(["trust", "distrust"])

PREDICTIONS = pl.Schema(
    {
        "src": pl.String(),
        "dst": pl.String(),
        "p_trust": pl.Float32(),
        "predicted": SIGN,
        "threshold": pl.Float32(),
        "actual": SIGN,
        "standing": SIGN,
        "src_seen": pl.UInt32(),
        "dst_seen": pl.UInt32(),
        "ts": pl.Float64(),
        "id": pl.String(),
        "seq": pl.Int64(),
    }
)


class Fault(NamedTuple):
    """Why the record at `place` was not applied. `reason` comes from a short, fixed list."""

    place: int
    reason: str
    detail: str


class Decoded(NamedTuple):
    """Each record that was read is a row of `batch`, a fault, or counted in `skipped`."""

    batch: pl.DataFrame
    faults: list[Fault]
    skipped: int = 0


def dates_of(batch: pl.DataFrame) -> pl.Series:
    """The date that each event goes by, or null."""
    effective = batch["effective_ts"]
    if effective.null_count() == len(effective):
        return batch["ts"]
    return effective.zip_with(effective.is_not_null(), batch["ts"])


def as_batch(columns: pl.DataFrame) -> pl.DataFrame:
    """The columns of a batch, in order, with nulls for those that are missing."""
    missing = NULLS.keys() - columns.columns
    nulls = [NULLS[name].new_from_index(0, len(columns)) for name in missing]
    return columns.hstack(nulls)[BATCH.names()]


MAX_RAW_CHARACTERS = 2000


def encode_predictions(predictions: pl.DataFrame) -> list[bytes]:
    buffer = io.BytesIO()
    predictions.write_ndjson(buffer)
    return buffer.getvalue().split(b"\n")[:-1]


def dead_letter(fault: Fault, origin: str, raw: bytes | str) -> DeadLetter:
    return DeadLetter(fault.reason, fault.detail[:MAX_RAW_CHARACTERS], origin, start_of(raw))


def start_of(raw: bytes | str) -> str:
    """As much of a record as is shown. Bytes that are not UTF-8 are escaped."""
    start = raw[:MAX_RAW_CHARACTERS]
    data = start if isinstance(start, bytes) else start.encode(errors="surrogateescape")
    return data.decode(errors="backslashreplace")
