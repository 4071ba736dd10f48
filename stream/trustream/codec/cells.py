"""A table's column, of whatever type, as the type that an event needs."""

import msgspec
import polars as pl

from trustream.codec.times import to_number
from trustream.errors import UsageError

SIGN_WORDS = {
    "trust": 1,
    "+": 1,
    "positive": 1,
    "distrust": -1,
    "-": -1,
    "negative": -1,
    "neutral": 0,
}

_LABELS = msgspec.json.Decoder(list[str | int])


def to_text(cells: pl.Series) -> pl.Series:
    """Null where a cell is empty."""
    if cells.dtype == pl.Object:  # such as UUIDs
        cells = pl.Series(cells.name, [cell and str(cell) for cell in cells], pl.String)
    text = cells.cast(pl.String)
    return text.set(text == "", None)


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
    """The sign that a word such as `TRUST` stands for, or null."""
    words = to_text(cells).str.strip_chars().str.to_lowercase()
    return words.replace_strict(SIGN_WORDS, default=None, return_dtype=pl.Float64)


def to_ratings(cells: pl.Series) -> pl.Series:
    """Finite numbers, or null."""
    typed = cells.dtype.is_numeric() or cells.dtype == pl.Boolean
    numbers = cells.cast(pl.Float64) if typed else to_number(to_text(cells).str.strip_chars())
    return numbers.set(~numbers.is_finite(), None)


def to_labels(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested():
        return cells.cast(pl.List(pl.String))
    labels = [cell and split_labels(cell) for cell in to_ids(cells)]
    return pl.Series(cells.name, labels, pl.List(pl.String))


def split_labels(cell: str) -> list[str]:
    """A JSON list, or labels between bars, semicolons or commas, whichever comes first here.

    >>> split_labels("Soul, Funk | Jazz"), split_labels("['a', 'b']"), split_labels('["x|y"]')
    (['Soul, Funk', 'Jazz'], ['a', 'b'], ['x|y'])
    """
    padding = None
    if cell.startswith("[") and cell.endswith("]"):
        try:
            return [str(label) for label in _LABELS.decode(cell)]
        except msgspec.DecodeError:
            cell, padding = cell[1:-1], " '\""  # a Python list, as pandas writes one
    separator = next((mark for mark in "|;" if mark in cell), ",")
    return [label for part in cell.split(separator) if (label := part.strip(padding))]


def to_vectors(cells: pl.Series) -> pl.Series:
    """What is not a number becomes a null element."""
    if not cells.dtype.is_nested():
        cells = to_text(cells).str.extract_all(r"[^\s,;|\[\]]+")
    return cells.cast(pl.List(pl.Float32), strict=False)
