"""One log, in whichever format it is, as decoded pieces.

The rows of a polars or pandas frame.
"""

import shutil
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import chain, islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from trustream.errors import UsageError
from trustream.ingest import cells, columns
from trustream.ingest.batch import Decoded
from trustream.ingest.columns import Columns
from trustream.ingest.files import delimited, layout
from trustream.ingest.files.delimited import Rows
from trustream.ingest.files.layout import COMMENT_MARKS
from trustream.ingest.files.matching import Guide
from trustream.ingest.files.text import RUN_BYTES, Lines, Opened, read_lines, writing_scratch
from trustream.ingest.json_events import decode_events
from trustream.ingest.reading import Scale
from trustream.ingest.sources import MappedTable, RecordDecoder
from trustream.ingest.tables import TableDecoder
from trustream.settings.mapping import Source

PARQUET_MARK = b"PAR1"
HEAD_LINES = 10_000
"""The header may lie this far down."""
SAMPLE_RECORDS = 1000
"""The source of a log is told from this many."""


class Piece(NamedTuple):
    """Places are line numbers, or row numbers in a table that has no lines."""

    decoded: Decoded
    raw: Callable[[int], bytes | str]
    places: Iterable[int]  # of all its records, the skipped ones too


class Log(NamedTuple):
    pieces: Iterator[Piece]
    fields: frozenset[str] = frozenset()  # those that a table has columns for
    doubts: Callable[[], list[str]] = list  # to be asked once the pieces have been read
    scales: frozenset[Scale | None] = frozenset()  # if it has ratings: what its mapping states


@contextmanager
def open_file(file: Opened, guide: Guide) -> Iterator[Log]:
    """The content decides the format, whatever the file is called."""
    if not file.content.peek().startswith(PARQUET_MARK):
        yield _open_text(read_lines(file.content, guide.reading.encoding), guide)
        return
    # Parquet is read from its end, which a pipe or an archive does not offer.
    with writing_scratch(), NamedTemporaryFile(prefix="trustream-") as copy:
        shutil.copyfileobj(file.content, copy, RUN_BYTES)
        copy.flush()
        try:
            yield open_frame(pl.scan_parquet(Path(copy.name), glob=False), guide)
        except (pl.exceptions.ComputeError, pl.exceptions.PanicException) as error:
            raise OSError(str(error)) from None


def open_frame(frame: Any, guide: Guide) -> Log:
    """A polars frame, lazy or not, or a pandas one."""
    fields, reading = fields_of(frame, nested=guide.may_be_mapped), guide.reading
    header = [name for name, _ in fields]

    def fits(source: Source) -> bool:
        return not source.decoder and bool(columns.of_source(header, source))

    source = None
    if guide.may_be_mapped:
        source = guide.source(fits, is_ours=columns.are_ours(header), rivals=_has_one_type)
    if source:
        if not (found := columns.of_source(header, source)):
            raise columns.unknown_source_header(header, source)
    elif guide.of_users:
        if not columns.is_complete(found := columns.of_users(header)):
            raise columns.unknown_users_header(header)
    else:
        found = columns.by_position(reading) or columns.by_name(header, reading)
        if not columns.is_complete(found) or max(found.values()) >= len(header):
            raise columns.unknown_header(header, reading)
    return _table(read_rows(frame, fields, found), found, guide, source)


def _open_text(runs: Iterator[Lines], guide: Guide) -> Log:
    start = list(islice(runs, 2))
    runs = chain(start, runs)
    head = Lines(1, b"".join(run.data for run in start)).head(HEAD_LINES).texts()
    records = (line.lstrip() for line in head if not line.startswith(COMMENT_MARKS))
    filled = list(islice(filter(None, records), SAMPLE_RECORDS))
    is_json = _is_json(filled[: layout.SAMPLE_ROWS])
    source = _source_of_text(head, filled, guide, is_json=is_json) if guide.may_be_mapped else None

    if source and (is_json or source.decoder):
        decoder = RecordDecoder(source, guide.earlier_scale)
        pieces = (_record_piece(run, decoder.decode) for run in runs)
        return Log(pieces, doubts=decoder.doubts, scales=_scales(source.fields, source))
    if is_json:
        decode = partial(decode_events, default_type="user" if guide.of_users else None)
        return Log(_record_piece(run, decode) for run in runs)
    if source:
        table = layout.of_source(head, source)
    else:
        table = layout.of_users(head) if guide.of_users else layout.of_links(head, guide.reading)
    log = _table(delimited.read_rows(runs, table), table.columns, guide, source)
    return log._replace(doubts=lambda: layout.spoiled_ids(filled, table) + log.doubts())


def _is_json(sample: list[str]) -> bool:
    if not sample:
        return True
    if sample[0].startswith("[") and any(line.startswith(("{", "[{")) for line in sample[:2]):
        raise UsageError(
            "this is a JSON array. Write one event on each line, as `jq -c '.[]'` does."
        )
    if sample[0].strip() == "{":
        raise UsageError(
            "this JSON is spread over lines. Write one event on each line, as `jq -c .` does."
        )
    return sample[0].startswith("{") or any(line.startswith('{"') for line in sample)


def _source_of_text(
    head: list[str], filled: list[str], guide: Guide, *, is_json: bool
) -> Source | None:
    sample = [line.encode(errors="surrogateescape") for line in filled]
    places = range(len(sample))

    def fits(source: Source) -> bool:
        try:
            if is_json or source.decoder:
                return len(RecordDecoder(source).decode(sample, places).batch) > 0
            return bool(layout.of_source(head, source))
        except UsageError:
            return False

    if is_json:
        is_ours = 2 * len(decode_events(sample, places).batch) >= len(sample)
        return guide.source(fits, is_ours=is_ours, rivals=lambda _: True)
    return guide.source(fits, is_ours=layout.has_our_header(head), rivals=_has_one_type)


def _has_one_type(source: Source) -> bool:
    """Such a source would pass over a table's own sign or type."""
    return isinstance(source.type, str)


def _record_piece(run: Lines, decode: Callable[[list[bytes], Sequence[int]], Decoded]) -> Piece:
    lines = records = run.records()
    places: Sequence[int] = range(run.first, run.first + len(lines))
    if not all(map(bytes.strip, lines)):
        places = [place for place, line in zip(places, lines, strict=True) if line.strip()]
        records = [lines[place - run.first] for place in places]
    return Piece(decode(records, places), lambda place: lines[place - run.first], places)


def _table(
    parts: Iterable[Rows], fields: columns.Columns, guide: Guide, source: Source | None
) -> Log:
    earlier = guide.earlier_scale
    decoder = MappedTable(source, earlier) if source else TableDecoder(guide.reading, earlier)
    pieces = (
        Piece(decoder.decode(rows.table, rows.faults), rows.raw, rows.table["place"])
        for rows in parts
    )
    return Log(pieces, frozenset(fields), decoder.doubts, _scales(fields, source))


def _scales(fields: Container[str], source: Source | None) -> frozenset[Scale | None]:
    return frozenset([source.scale if source else None] if "sign" in fields else [])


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
