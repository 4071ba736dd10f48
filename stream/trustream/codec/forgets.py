"""No fault in its `ts` or `id` may stand in the way of an erasure: a forget goes without them."""

import json
import math
from collections.abc import Mapping
from typing import Any

import msgspec
import polars as pl

from trustream.codec import cells
from trustream.codec.batch import Decoded
from trustream_core.ids import MAX_ID_BYTES
from trustream_core.kinds import Kind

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
