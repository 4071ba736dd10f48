"""Detects the format of one log, a file or a data frame, and decodes it block by block."""

import shutil
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from itertools import chain, islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import msgspec
import polars as pl

from trustream.errors import UsageError
from trustream.ingest import cells, columns
from trustream.ingest.batch import Decoded, place_column
from trustream.ingest.columns import Columns
from trustream.ingest.files import delimited, layout, text
from trustream.ingest.files.delimited import Rows
from trustream.ingest.files.layout import COMMENT_MARKS
from trustream.ingest.files.matching import LogContext
from trustream.ingest.files.text import Lines
from trustream.ingest.json_events import decode_events
from trustream.ingest.reading import Scale
from trustream.ingest.sources import MappedTable, RecordDecoder
from trustream.ingest.tables import TableDecoder
from trustream.settings.mapping import Source

PARQUET_MARK = b"PAR1"
HEAD_LINES = 10_000  # the header may lie this far down
SAMPLE_RECORDS = 1000  # a log's source is chosen from this many
BLOCK_ROWS = 1 << 16

ColumnPath = tuple[Any, ...]
"""A frame column's position, and then the keys that lead to a field nested in it."""


class LogBlock(NamedTuple):
    """A part of a log. Places are line numbers, or row numbers in a frame."""

    decoded: Decoded
    raw: Callable[[int], bytes | str]
    places: Iterable[int]  # of all its records, the skipped ones too


class Log(NamedTuple):
    blocks: Iterator[LogBlock]
    fields: frozenset[str] = frozenset()  # those that a table has columns for
    warnings: Callable[[], list[str]] = list  # to be called once the blocks have been read
    scales: frozenset[Scale | None] = frozenset()  # if it has ratings: what its mapping states


@contextmanager
def open_file(file: text.OpenFile, context: LogContext) -> Iterator[Log]:
    """Open a file as a log. The content decides the format, whatever the file is called."""
    if not file.content.peek().startswith(PARQUET_MARK):
        yield _open_text(text.read_lines(file.content, context.reading.encoding), context)
        return
    # Parquet is read from its end, which a pipe or an archive does not offer.
    with text.writing_temporary_files(), NamedTemporaryFile(prefix="trustream-") as copy:
        shutil.copyfileobj(file.content, copy, text.BLOCK_BYTES)
        copy.flush()
        try:
            yield open_frame(pl.scan_parquet(Path(copy.name), glob=False), context)
        except (pl.exceptions.ComputeError, pl.exceptions.PanicException) as error:
            raise OSError(str(error)) from None


def open_frame(frame: Any, context: LogContext) -> Log:
    """Open a polars frame, lazy or not, or a pandas frame, as a log."""
    fields, reading = _frame_fields(frame, nested=context.may_be_mapped), context.reading
    header = [name for name, _ in fields]

    def fits(source: Source) -> bool:
        return not source.decoder and bool(columns.of_source(header, source))

    source = None
    if context.may_be_mapped:
        source = context.source(fits, is_ours=columns.are_ours(header), conflicts=_has_one_type)
    if source:
        if not (found := columns.of_source(header, source)):
            raise columns.unknown_source_header(header, source)
    elif context.is_users_file:
        if not columns.is_complete(found := columns.of_users(header)):
            raise columns.unknown_users_header(header)
    else:
        found = columns.by_position(reading) or columns.by_name(header, reading)
        if not columns.is_complete(found) or max(found.values()) >= len(header):
            raise columns.unknown_header(header, reading)
    return _table_log(_frame_rows(frame, fields, found), found, context, source)


def _open_text(blocks: Iterator[Lines], context: LogContext) -> Log:
    start = list(islice(blocks, 2))
    blocks = chain(start, blocks)
    head = Lines(1, b"".join(block.data for block in start)).head(HEAD_LINES).texts()
    records = (line.lstrip() for line in head if not line.startswith(COMMENT_MARKS))
    filled = list(islice(filter(None, records), SAMPLE_RECORDS))
    is_json = _is_json(filled[: layout.SAMPLE_ROWS])
    source = _source_of_text(head, filled, context, is_json) if context.may_be_mapped else None

    if source and (is_json or source.decoder):
        decoder = RecordDecoder(source, context.earlier_scale)
        decoded = (_decode_lines(block, decoder.decode) for block in blocks)
        return Log(decoded, warnings=decoder.warnings, scales=_scales(source.fields, source))
    if is_json:
        decode = partial(decode_events, default_type="user" if context.is_users_file else None)
        return Log(_decode_lines(block, decode) for block in blocks)
    if source:
        table = layout.of_source(head, source)
    elif context.is_users_file:
        table = layout.of_users(head)
    else:
        table = layout.of_links(head, context.reading)
    log = _table_log(delimited.read_rows(blocks, table), table.columns, context, source)
    return log._replace(warnings=lambda: layout.float_id_warnings(filled, table) + log.warnings())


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
    head: list[str], filled: list[str], context: LogContext, is_json: bool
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
        return context.source(fits, is_ours=is_ours, conflicts=lambda _: True)
    return context.source(fits, is_ours=layout.has_our_header(head), conflicts=_has_one_type)


def _has_one_type(source: Source) -> bool:
    """Whether a source gives every row one type, and so ignores a table's own sign or type."""
    return isinstance(source.type, str)


def _decode_lines(
    block: Lines, decode: Callable[[list[bytes], Sequence[int]], Decoded]
) -> LogBlock:
    lines = records = block.records()
    places: Sequence[int] = range(block.first, block.first + len(lines))
    if not all(map(bytes.strip, lines)):
        places = [place for place, line in zip(places, lines, strict=True) if line.strip()]
        records = [lines[place - block.first] for place in places]
    return LogBlock(decode(records, places), lambda place: lines[place - block.first], places)


def _table_log(
    parts: Iterable[Rows], fields: Columns, context: LogContext, source: Source | None
) -> Log:
    earlier = context.earlier_scale
    decoder = MappedTable(source, earlier) if source else TableDecoder(context.reading, earlier)
    blocks = (
        LogBlock(decoder.decode(rows.table, rows.faults), rows.raw, rows.table["place"])
        for rows in parts
    )
    return Log(blocks, frozenset(fields), decoder.warnings, _scales(fields, source))


def _scales(fields: Container[str], source: Source | None) -> frozenset[Scale | None]:
    return frozenset([source.scale if source else None] if "sign" in fields else [])


def _frame_fields(frame: Any, *, nested: bool) -> list[tuple[str, ColumnPath]]:
    """Return each column's name and path, then, if asked, nested fields such as `rater.id`."""
    is_polars = isinstance(frame, pl.DataFrame | pl.LazyFrame)
    if not is_polars and not hasattr(frame, "iloc"):
        raise UsageError(
            f"expected a path, or a polars or pandas frame, not {type(frame).__name__}"
        )
    names = frame.collect_schema().names() if is_polars else [str(name) for name in frame.columns]
    fields: list[tuple[str, ColumnPath]] = [(name, (at,)) for at, name in enumerate(names)]
    if nested:
        shapes = (
            frame.collect_schema().dtypes()
            if is_polars
            else [next(iter(column.dropna()), None) for _, column in frame.items()]
        )
        for at, (name, shape) in enumerate(zip(names, shapes, strict=True)):
            fields += [(".".join((name, *keys)), (at, *keys)) for keys in _nested_keys(shape)]
    return fields


def _frame_rows(
    frame: Any, fields: list[tuple[str, ColumnPath]], columns: Columns
) -> Iterator[Rows]:
    """Yield a frame's rows, block by block, with row numbers from 1 as places."""
    paths = {field: fields[at][1] for field, at in columns.items()}
    parts: Iterator[pl.DataFrame]
    if isinstance(frame, pl.LazyFrame):
        chosen = frame.select(
            _struct_field(pl.nth(at), keys).alias(f) for f, (at, *keys) in paths.items()
        )
        parts = chosen.collect_batches(chunk_size=BLOCK_ROWS)
    else:
        take = _from_polars if isinstance(frame, pl.DataFrame) else _from_pandas
        parts = pl.DataFrame([take(frame, *each) for each in paths.items()]).iter_slices(BLOCK_ROWS)
    first = 1
    for part in parts:
        places = place_column(range(first, first + len(part)))
        yield Rows(part.hstack([places]), [], partial(_row_as_json, part, first))
        first += len(part)


def _nested_keys(shape: Any) -> Iterator[tuple[str, ...]]:
    """Yield the keys that lead to each field nested in a polars type, or in a sample value."""
    inner = shape.to_schema() if isinstance(shape, pl.Struct) else shape
    for key, below in inner.items() if isinstance(inner, dict) else ():
        if isinstance(key, str):
            yield (key,)
            yield from ((key, *keys) for keys in _nested_keys(below))


def _struct_field(column: Any, keys: list[str]) -> Any:
    return reduce(lambda outer, key: outer.struct.field(key), keys, column)


def _from_polars(frame: pl.DataFrame, field: str, path: ColumnPath) -> pl.Series:
    at, *keys = path
    return _struct_field(frame.to_series(at), keys).alias(field)


def _from_pandas(frame: Any, field: str, path: ColumnPath) -> pl.Series:
    at, *keys = path
    column = frame.iloc[:, at]
    if keys:
        return cells.from_values(field, cells.nested_values(column.to_list(), keys))
    if column.dtype == object and field not in ("labels", "vector"):  # it may hold any mixture
        column = column.map(str, na_action="ignore")
    try:
        return pl.Series(field, column, nan_to_null=True)
    except (TypeError, ValueError) as error:
        raise UsageError(f"cannot read {field} from the frame: {error}") from None


def _row_as_json(part: pl.DataFrame, first: int, place: int) -> str:
    return msgspec.json.encode(part.row(place - first, named=True), enc_hook=str).decode()
