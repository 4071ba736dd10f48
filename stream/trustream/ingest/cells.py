"""Converts a table's column, of any type, to the type that an event's field needs."""

from types import NoneType
from typing import Any

import msgspec
import polars as pl

from trustream.errors import UsageError
from trustream.ingest.ids import id_texts
from trustream.ingest.times import to_number

SIGN_WORDS = dict.fromkeys(["trust", "+", "positive"], 1) | {"neutral": 0}
SIGN_WORDS |= dict.fromkeys(["distrust", "-", "negative"], -1)
_LABELS = msgspec.json.Decoder(list[str | int])


def repeated(text: str, rows: int) -> pl.Series:
    return pl.Series([text], dtype=pl.String).new_from_index(0, rows)


def nested_values(values: list[Any], keys: list[str]) -> list[Any]:
    """Return the value at a path of keys in each nested dict, or None."""
    for key in keys:
        values = [value.get(key) if type(value) is dict else None for value in values]
    return values


def from_values(field: str, values: list[Any]) -> pl.Series:
    """Build a field's column from values of mixed types. A wrong value rejects only its row."""
    if field == "labels":
        return pl.Series(field, list(map(_labels_in, values)), pl.List(pl.String))
    types = set(map(type, values)) - {NoneType}
    if field in ("sign", "ts") and types <= {int, float}:
        return pl.Series(field, values, pl.Float64, strict=False)
    if types <= {str}:
        return pl.Series(field, values, pl.String)
    if field in ("src", "dst", "id", "user"):
        return pl.Series(field, id_texts(values), pl.String)
    texts = [_as_text(int(v) if field == "sign" and type(v) is bool else v) for v in values]
    return pl.Series(field, texts, pl.String)


def to_text(cells: pl.Series) -> pl.Series:
    """Return the cells as text, with null for an empty one."""
    if cells.dtype == pl.Object:  # such as UUIDs
        texts = [None if cell is None else str(cell) for cell in cells]
        cells = pl.Series(cells.name, texts, pl.String)
    text = cells.cast(pl.String)
    return text.set(is_empty, None) if (is_empty := text == "").any() else text


def to_ids(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_float():
        # pandas turns a column of integers into floats as soon as one is missing.
        numbers, exact = cells.fill_nan(None), 2**53 if cells.dtype == pl.Float64 else 2**24
        if ((numbers != numbers.round()) | (numbers.abs() >= exact)).any():
            raise UsageError(
                f"the column for {cells.name} holds floating-point numbers, which cannot keep ids"
                " exact. Read it as text or as integers."
            )
        cells = numbers.cast(pl.Int64)
    return to_text(cells)


def to_signs(cells: pl.Series) -> pl.Series:
    """Return the sign that each word, such as `TRUST`, stands for, or null."""
    words = to_text(cells).str.strip_chars().str.to_lowercase()
    return words.replace_strict(SIGN_WORDS, default=None, return_dtype=pl.Float64)


def to_ratings(cells: pl.Series) -> pl.Series:
    """Return the cells as numbers, or null."""
    typed = cells.dtype.is_numeric() or cells.dtype == pl.Boolean
    return cells.cast(pl.Float64) if typed else to_number(to_text(cells))


def to_labels(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested():
        return cells.cast(pl.List(pl.String))
    labels = [cell and split_labels(cell) for cell in to_ids(cells)]
    return pl.Series(cells.name, labels, pl.List(pl.String))


def split_labels(cell: str) -> list[str]:
    """Parse a JSON list, or split at bars, or else semicolons, or else commas.

    >>> split_labels("Soul, Funk | Jazz"), split_labels("['a', 'b']"), split_labels('["x|y"]')
    (['Soul, Funk', 'Jazz'], ['a', 'b'], ['x|y'])
    """
    padding = None
    if cell.startswith("[") and cell.endswith("]"):
        try:
            return [str(label) for label in _LABELS.decode(cell)]
        except (msgspec.DecodeError, RecursionError):
            cell, padding = cell[1:-1], " '\""  # a Python list, as pandas writes one
    separator = next((mark for mark in "|;" if mark in cell), ",")
    return [label for part in cell.split(separator) if (label := part.strip(padding))]


def to_vectors(cells: pl.Series) -> pl.Series:
    """Return the cells as lists of floats, with a null element for what is not a number."""
    if not cells.dtype.is_nested():
        cells = to_text(cells).str.extract_all(r"[^\s,;|\[\]]+")
    return cells.cast(pl.List(pl.Float32), strict=False)


def _as_text(value: Any) -> str | None:
    if value is None or type(value) is str:
        return value
    try:
        return msgspec.json.encode(value, enc_hook=str).decode()
    except RecursionError:
        return "..."


def _labels_in(value: Any) -> list[Any] | None:
    """Return a value as labels. An invalid label becomes None, which rejects the row."""
    if value is None or type(value) is str:
        return split_labels(value) if value else None
    labels = value if type(value) is list else [value]
    return [str(label) if type(label) in (str, int) else None for label in labels]
