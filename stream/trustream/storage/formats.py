"""One log, in whichever format it is, as decoded pieces."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from trustream.codec import columns, json_events
from trustream.codec.batch import Decoded
from trustream.codec.tables import TableDecoder
from trustream.errors import UsageError
from trustream.reading import Reading
from trustream.storage import layout
from trustream.storage.delimited import Rows, read_rows
from trustream.storage.dialect import COMMENT_MARKS
from trustream.storage.text import Lines, Opened, read_lines

PIECE_ROWS = 1 << 16
PARQUET_MARK = b"PAR1"


class Piece(NamedTuple):
    """Places are line numbers, or row numbers in a table that has no lines."""

    decoded: Decoded
    raw: Callable[[int], str]


class Log(NamedTuple):
    pieces: Iterator[Piece]
    fields: frozenset[str] = frozenset()  # those that a table has columns for
    doubts: Callable[[], list[str]] = list  # to be asked once the pieces have been read


@contextmanager
def open_file(file: Opened, reading: Reading, *, of_users: bool) -> Iterator[Log]:
    """The content decides the format, whatever the file is called."""
    if not file.content.peek().startswith(PARQUET_MARK):
        yield _open_text(read_lines(file.content, reading.encoding), reading, of_users=of_users)
        return
    # Parquet is read from its end, which a pipe or an archive does not offer.
    with NamedTemporaryFile(prefix="trustream-") as copy:
        shutil.copyfileobj(file.content, copy)
        copy.flush()
        try:
            yield open_frame(
                pl.scan_parquet(Path(copy.name), glob=False), reading, of_users=of_users
            )
        except pl.exceptions.ComputeError as error:
            raise OSError(str(error)) from None


def open_frame(frame: Any, reading: Reading, *, of_users: bool) -> Log:
    """A polars frame, lazy or not, or a pandas one."""
    is_polars = isinstance(frame, pl.DataFrame | pl.LazyFrame)
    if not is_polars and not hasattr(frame, "iloc"):
        raise UsageError(
            f"expected a path, or a polars or pandas frame, not {type(frame).__name__}"
        )
    header = frame.collect_schema().names() if is_polars else [str(name) for name in frame.columns]
    found = (
        columns.of_users(header)
        if of_users
        else columns.by_position(reading) or columns.by_name(header, reading)
    )
    if not columns.is_complete(found) or max(found.values()) >= len(header):
        raise (
            columns.unknown_users_header(header)
            if of_users
            else columns.unknown_header(header, reading)
        )
    frame = (
        frame.select(**{field: pl.nth(at) for field, at in found.items()})
        if is_polars
        else pl.DataFrame(_from_pandas(field, frame.iloc[:, at]) for field, at in found.items())
    )
    is_lazy = isinstance(frame, pl.LazyFrame)
    parts = (
        frame.collect_batches(chunk_size=PIECE_ROWS) if is_lazy else frame.iter_slices(PIECE_ROWS)
    )

    def rows() -> Iterator[Rows]:
        first = 1
        for part in parts:
            places = np.arange(first, first + len(part), dtype=np.uint64)
            yield Rows(part.with_columns(place=places), [], partial(_row_as_json, part, first))
            first += len(part)

    return _table(rows(), reading, found)


def _open_text(runs: Iterator[Lines], reading: Reading, *, of_users: bool) -> Log:
    start = list(islice(runs, 2))
    head, runs = [line for run in start for line in run.lines], chain(start, runs)
    filled = (line.lstrip() for line in head if line.strip() and not line.startswith(COMMENT_MARKS))
    sample = list(islice(filled, 50))
    if (
        sample
        and sample[0].startswith("[")
        and any(line[0] == "{" or line[:2] == "[{" for line in sample[:2])
    ):
        raise UsageError(
            "this is a JSON array. Write one event on each line, as `jq -c '.[]'` does."
        )
    if not sample or sample[0].startswith("{") or any(line.startswith('{"') for line in sample):
        return Log(_json_piece(run, "user" if of_users else None) for run in runs)
    table = layout.of_users(head) if of_users else layout.of_links(head, reading)
    return _table(read_rows(runs, table), reading, table.columns)


def _json_piece(run: Lines, default_type: str | None) -> Piece:
    first, lines = run
    places = range(first, first + len(lines))
    decoded = json_events.decode_events(lines, places, default_type)
    faults = [fault for fault in decoded.faults if lines[fault.place - first].strip()]
    return Piece(decoded._replace(faults=faults), lambda place: lines[place - first])


def _table(parts: Iterable[Rows], reading: Reading, fields: columns.Columns) -> Log:
    decoder = TableDecoder(reading)
    pieces = (Piece(decoder.decode(rows.table, rows.faults), rows.raw) for rows in parts)
    return Log(pieces, frozenset(fields), decoder.doubts)


def _from_pandas(field: str, column: Any) -> pl.Series:
    if column.dtype == object and field not in ("labels", "vector"):  # it may hold any mixture
        column = column.map(str, na_action="ignore")
    try:
        return pl.Series(field, column, nan_to_null=True)
    except (TypeError, ValueError) as error:
        raise UsageError(f"cannot read {field} from the frame: {error}") from None


def _row_as_json(part: pl.DataFrame, first: int, place: int) -> str:
    return msgspec.json.encode(part.row(place - first, named=True), enc_hook=str).decode()
