"""The rows of a polars or pandas frame."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import msgspec
import numpy as np
import polars as pl

from trustream.codec import cells
from trustream.codec.columns import Columns
from trustream.errors import UsageError
from trustream.storage.delimited import Rows

PIECE_ROWS = 1 << 16

Route = tuple[Any, ...]
"""A column's position, and then the keys that lead to a field nested in it."""


def fields_of(frame: Any, *, nested: bool) -> list[tuple[str, Route]]:
    """Each column's name and path, and after them, if asked, nested fields such as `rater.id`."""
    is_polars = isinstance(frame, pl.DataFrame | pl.LazyFrame)
    if not is_polars and not hasattr(frame, "iloc"):
        raise UsageError(
            f"expected a path, or a polars or pandas frame, not {type(frame).__name__}"
        )
    names = frame.collect_schema().names() if is_polars else [str(name) for name in frame.columns]
    fields: list[tuple[str, Route]] = [(name, (at,)) for at, name in enumerate(names)]
    if nested:
        shapes = (
            frame.collect_schema().dtypes()
            if is_polars
            else [next(iter(column.dropna()), None) for _, column in frame.items()]
        )
        for at, (name, shape) in enumerate(zip(names, shapes, strict=True)):
            fields += [(".".join((name, *keys)), (at, *keys)) for keys in _keys(shape)]
    return fields


def read_rows(frame: Any, fields: list[tuple[str, Route]], columns: Columns) -> Iterator[Rows]:
    """Places are row numbers, from 1."""
    paths = {field: fields[at][1] for field, at in columns.items()}
    parts: Iterator[pl.DataFrame]
    if isinstance(frame, pl.LazyFrame):
        chosen = frame.select(
            _inside(pl.nth(at), keys).alias(f) for f, (at, *keys) in paths.items()
        )
        parts = chosen.collect_batches(chunk_size=PIECE_ROWS)
    else:
        take = _from_polars if isinstance(frame, pl.DataFrame) else _from_pandas
        parts = pl.DataFrame([take(frame, *each) for each in paths.items()]).iter_slices(PIECE_ROWS)
    first = 1
    for part in parts:
        places = pl.Series("place", np.arange(first, first + len(part), dtype=np.uint64))
        yield Rows(part.hstack([places]), [], partial(_row_as_json, part, first))
        first += len(part)


def _keys(shape: Any) -> Iterator[tuple[str, ...]]:
    """Of everything that is nested in a polars type, or in a sample value."""
    inner = shape.to_schema() if isinstance(shape, pl.Struct) else shape
    for key, below in inner.items() if isinstance(inner, dict) else ():
        if isinstance(key, str):
            yield (key,)
            yield from ((key, *keys) for keys in _keys(below))


def _inside(column: Any, keys: list[str]) -> Any:
    return reduce(lambda outer, key: outer.struct.field(key), keys, column)


def _from_polars(frame: pl.DataFrame, field: str, path: Route) -> pl.Series:
    at, *keys = path
    return _inside(frame.to_series(at), keys).alias(field)


def _from_pandas(frame: Any, field: str, path: Route) -> pl.Series:
    at, *keys = path
    column = frame.iloc[:, at]
    if keys:
        return cells.from_values(field, cells.inside(column.to_list(), keys))
    if column.dtype == object and field not in ("labels", "vector"):  # it may hold any mixture
        column = column.map(str, na_action="ignore")
    try:
        return pl.Series(field, column, nan_to_null=True)
    except (TypeError, ValueError) as error:
        raise UsageError(f"cannot read {field} from the frame: {error}") from None


def _row_as_json(part: pl.DataFrame, first: int, place: int) -> str:
    return msgspec.json.encode(part.row(place - first, named=True), enc_hook=str).decode()
