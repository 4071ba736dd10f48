"""The columns of a batch of events and of its predictions, and the faults found in decoding."""

import io
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from trustream.records import DeadLetter

MAX_RAW_CHARACTERS = 2000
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
        "place": pl.UInt64(),  # position in the input: a line number, or an index in a poll
        "kind": pl.UInt8(),
        "src": pl.String(),  # also the user of a `user` or `forget` event
        "dst": pl.String(),
        "ts": pl.Float64(),  # epoch seconds
        "id": pl.String(),
        **ATTRIBUTES,
        "effective_ts": pl.Float64(),  # set where `ts` is later than its Kafka record's time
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
    """Return each event's `effective_ts`, or else its `ts`, which may be null."""
    effective = batch["effective_ts"]
    if effective.null_count() == len(effective):
        return batch["ts"]
    return effective.zip_with(effective.is_not_null(), batch["ts"])


def as_batch(columns: pl.DataFrame) -> pl.DataFrame:
    """Return the columns of `BATCH`, in order, with nulls for those that are missing."""
    missing = NULLS.keys() - columns.columns
    nulls = [NULLS[name].new_from_index(0, len(columns)) for name in missing]
    return columns.hstack(nulls)[BATCH.names()]


def place_column(places: Iterable[int]) -> pl.Series:
    if isinstance(places, range):
        places = np.arange(places.start, places.stop, places.step, dtype=np.uint64)
    return pl.Series("place", places, pl.UInt64)


def encode_predictions(predictions: pl.DataFrame) -> list[bytes]:
    buffer = io.BytesIO()
    predictions.write_ndjson(buffer)
    return buffer.getvalue().split(b"\n")[:-1]


def dead_letter(fault: Fault, origin: str, raw: bytes | str) -> DeadLetter:
    return DeadLetter(fault.reason, fault.detail[:MAX_RAW_CHARACTERS], origin, start_of(raw))


def start_of(raw: bytes | str) -> str:
    """Return the start of a record, for display. Bytes that are not UTF-8 are escaped."""
    start = raw[:MAX_RAW_CHARACTERS]
    data = start if isinstance(start, bytes) else start.encode(errors="surrogateescape")
    return data.decode(errors="backslashreplace")
