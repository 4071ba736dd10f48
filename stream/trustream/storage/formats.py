"""One log, in whichever format it is, as decoded pieces."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from trustream.codec import json_events
from trustream.codec.batch import Decoded
from trustream.codec.columns import by_name, by_position, is_complete, unknown_header
from trustream.codec.tables import TableDecoder
from trustream.errors import UsageError
from trustream.reading import Reading
from trustream.storage.delimited import Rows, read_rows
from trustream.storage.layout import COMMENT_MARKS, find_layout
from trustream.storage.text import Lines, Opened, read_lines

PIECE_ROWS = 1 << 16
PARQUET_MARK = b"PAR1"


class Piece(NamedTuple):
    """Places are line numbers, or row numbers in a table that has no lines."""

    decoded: Decoded
    raw: Callable[[int], str]


class Log(NamedTuple):
    pieces: Iterator[Piece]
    has_times: bool = False  # it is a table, with a column of times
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
            yield open_frame(pl.scan_parquet(Path(copy.name), glob=False), reading)
        except pl.exceptions.ComputeError as error:
            raise OSError(str(error)) from None


def open_frame(frame: Any, reading: Reading) -> Log:
    """A polars frame, lazy or not, or a pandas one."""
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        frame = _from_pandas(frame)
    header = frame.collect_schema().names()
    columns = by_position(reading) or by_name(header, reading)
    if not is_complete(columns) or max(columns.values()) >= len(header):
        raise unknown_header(header, reading)
    is_lazy = isinstance(frame, pl.LazyFrame)
    parts = (
        frame.collect_batches(chunk_size=PIECE_ROWS) if is_lazy else frame.iter_slices(PIECE_ROWS)
    )

    def rows(first: int, part: pl.DataFrame) -> Rows:
        places = pl.Series("place", np.arange(first, first + len(part), dtype=np.uint64))
        table = pl.DataFrame([places, *(part[:, at].alias(field) for field, at in columns.items())])
        return Rows(table, [], lambda place: _as_json(part.row(place - first, named=True)))

    def all_rows() -> Iterator[Rows]:
        first = 1
        for part in parts:
            yield rows(first, part)
            first += len(part)

    return _table(all_rows(), reading, has_times="ts" in columns)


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
    is_json = [line.startswith("{") for line in sample]
    if not sample or is_json[0] or any(line.startswith('{"') for line in sample):
        decoders = json_events.USERS if of_users else json_events.EVENTS
        return Log(_json_piece(run, decoders) for run in runs)
    layout = find_layout(head, reading, of_users=of_users)
    if not is_complete(layout.columns):
        raise UsageError("this is not JSON Lines, Parquet or a table with src and dst columns")
    return _table(read_rows(runs, layout), reading, has_times="ts" in layout.columns)


def _json_piece(run: Lines, decoders: Any) -> Piece:
    first, lines = run
    places = range(first, first + len(lines))
    decoded = json_events.decode_events(lines, places, decoders)
    faults = [fault for fault in decoded.faults if lines[fault.place - first].strip()]
    return Piece(decoded._replace(faults=faults), lambda place: lines[place - first])


def _table(parts: Iterable[Rows], reading: Reading, *, has_times: bool) -> Log:
    decoder = TableDecoder(reading)
    pieces = (Piece(decoder.decode(rows.table, rows.faults), rows.raw) for rows in parts)
    return Log(pieces, has_times, decoder.doubts)


def _from_pandas(frame: Any) -> pl.DataFrame:
    try:
        return pl.from_pandas(frame)
    except (TypeError, ValueError) as error:
        raise UsageError(f"expected a path, or a polars or pandas frame: {error}") from None


def _as_json(row: dict[str, Any]) -> str:
    return msgspec.json.encode(row, enc_hook=str).decode()
