"""Predictions and dead letters as JSON records."""

import io

import polars as pl

from trustream.codec.batch import Fault
from trustream.records import DeadLetter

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
