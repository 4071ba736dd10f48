"""The rows of a CSV, TSV or space-separated table."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from trustream.ingest.batch import Fault, place_column
from trustream.ingest.cells import SIGN_WORDS
from trustream.ingest.checks import MAX_RECORD_BYTES
from trustream.ingest.files.layout import COMMENT_MARKS, DELIMITERS, TableLayout, split, split_line
from trustream.ingest.files.text import Lines, line_ends
from trustream_core.graph.kinds import MAX_ID_BYTES

UNDECODED = re.compile("[\udc80-\udcff]")
UNUSUAL_STARTS = np.frombuffer(f"\n{DELIMITERS}{''.join(COMMENT_MARKS)}".encode(), np.uint8)
NUMBER = re.compile(r"[+-]?[\d.,]+")


class Rows(NamedTuple):
    """A block of a table. If it may hold forgets, `table` has the readable part of bad rows too."""

    table: pl.DataFrame  # a column for each field, and `place`
    faults: list[Fault]
    raw: Callable[[int], bytes | str]  # the row at a place, as it was written


def read_rows(blocks: Iterable[Lines], layout: TableLayout) -> Iterator[Rows]:
    """Yield a text table's rows, block by block, with line numbers as places."""
    first, pending = 1, list[str]()  # the lines of a row whose quoted cell has not ended yet
    for block in chain(blocks, [None]):
        if block and not pending:
            block = block.after(max(0, layout.first_row + 1 - block.first))
            first = block.first
            if plain := _read_with_polars(block, layout):
                yield plain
                continue
        lines = pending + (block.texts() if block else [])
        rows, starts = _read_with_csv(lines, layout, is_last=block is None)
        if rows:
            yield _to_table(rows, starts, first, lines, layout)
        first, pending = first + starts[-1], lines[starts[-1] :]


def _read_with_polars(block: Lines, layout: TableLayout) -> Rows | None:
    """Read a block many times as fast as `csv`, or return None unless each line is a full row."""
    data, delimiter, width = block.data, layout.delimiter, layout.width
    unusual = (b"\0", b"\t", b'"') if delimiter == " " else (b"\0",)
    if not data or any(mark in data for mark in unusual) or data.startswith(BOM_UTF8):
        return None
    octets, ends = np.frombuffer(data, np.uint8), line_ends(data)
    starts = np.append(0, ends[:-1] + 1)
    # Polars refuses a row with too many cells, so with this count none has too few.
    if (
        _count_delimiters(data, ends, ord(delimiter)) != len(ends) * (width - 1)
        or (ends - starts).max() >= csv.field_size_limit()
        or np.isin(octets[starts], UNUSUAL_STARTS).any()
    ):
        return None
    try:
        schema = {str(at): pl.String for at in range(width)}
        cells = pl.read_csv(data, has_header=False, separator=delimiter, schema=schema)
    except (pl.exceptions.PolarsError, OSError):
        return None
    if len(cells) != len(ends) or (delimiter == " " and any(c.has_nulls() for c in cells)):
        return None
    if cells["0"].is_in(["", *(layout.header or [])[:1]]).any():  # an empty row, or a header again
        return None
    table = pl.DataFrame({field: cells.to_series(at) for field, at in layout.columns.items()})
    places = place_column(range(block.first, block.first + len(ends)))
    return Rows(
        table.with_columns(pl.all().str.strip_chars().fill_null(""), places),
        [],
        lambda place: data[starts[place - block.first] : ends[place - block.first]],
    )


def _count_delimiters(data: bytes, ends: np.ndarray, delimiter: int) -> int | None:
    """Count delimiters between cells. Return None unless quotes only enclose one-line cells."""
    octets = np.frombuffer(data, np.uint8)
    if b'"' not in data:
        return int(np.count_nonzero(octets == delimiter))
    quotes = np.flatnonzero(octets == ord('"'))
    beside = octets[np.append(quotes[::2] - 1, quotes[1::2] + 1)]
    if not np.isin(beside, [delimiter, ord("\n")]).all() or (quotes.searchsorted(ends) % 2).any():
        return None
    return int(np.count_nonzero(quotes.searchsorted(np.flatnonzero(octets == delimiter)) % 2 == 0))


def _read_with_csv(
    lines: list[str], layout: TableLayout, *, is_last: bool
) -> tuple[list[list[str]], list[int]]:
    """Return the rows, and the line at which each starts, then that at which the rest starts."""
    delimiter, rows, starts = layout.delimiter, list[list[str]](), [0]
    while (start := starts[-1]) < len(lines):
        reader = split(map(lines.__getitem__, range(start, len(lines))), delimiter, strict=True)
        try:
            for row in reader:
                end = start + reader.line_num
                if end - starts[-1] > 1 and _is_merged_rows(row, layout):
                    raise csv.Error
                rows.append(row)
                starts.append(end)
        except csv.Error as error:
            tried = range(starts[-1], start + reader.line_num)
            may_go_on = not is_last and "end of data" in str(error)
            if may_go_on and sum(len(lines[at]) + 1 for at in tried) <= MAX_RECORD_BYTES:
                break  # in the next block
            # A stray quote must not swallow the rows after it. The last may start a quoted cell.
            for at in tried[:-1] or tried:
                rows.append(split_line(lines[at], delimiter))
                starts.append(at + 1)
    return rows, starts


def _is_merged_rows(row: list[str], layout: TableLayout) -> bool:
    """Whether a row of several lines is really several rows between two stray quotes."""
    # Tab-separated text is seldom quoted, and prose has quotes of its own.
    return len(row) != layout.width or (layout.delimiter == "\t" and "\t" in "".join(row))


def _to_table(
    rows: list[list[str]], starts: list[int], first: int, lines: list[str], layout: TableLayout
) -> Rows:
    width, header = layout.width, layout.header
    kept, places, faults = [], [], []
    may_forget = "user" in layout.columns
    for row, start in zip(rows, starts, strict=False):
        line = lines[start]
        if (
            len(row) != width
            or not row[0]
            or line.startswith(COMMENT_MARKS)
            or len(line) > MAX_RECORD_BYTES
        ):
            if _is_no_record(line, row, layout):
                continue
            if why := _row_fault(line, row, width):
                faults.append(Fault(first + start, *why))
                is_too_large = may_forget and why[0] == "too_large"
                if (
                    not is_too_large
                    or len(row := _without_long_cells(line, layout.delimiter)) != width
                ):
                    continue
            row = (row + [""] * width)[:width]
        if row != header:
            kept.append(row)
            places.append(first + start)

    columns = {field: [row[at] for row in kept] for field, at in layout.columns.items()}
    undecoded = sorted({at for cells in columns.values() for at in _undecoded(cells)})
    at_fault = {fault.place for fault in faults}
    for at in undecoded:
        if places[at] not in at_fault:
            why = "bad_encoding", "the row is not UTF-8: give --encoding"
            faults.append(Fault(places[at], *why))
        for cells in columns.values():
            cells[at] = "" if UNDECODED.search(cells[at]) else cells[at]
    table = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    table = table.with_columns(pl.all().str.strip_chars(), place_column(places))
    if undecoded and not may_forget:
        table = table.filter(~pl.int_range(pl.len()).is_in(undecoded))
    return Rows(table, faults, lambda place: lines[place - first])


def _without_long_cells(line: str, delimiter: str) -> list[str]:
    """Split a line, and empty the cells that are too long for any id."""
    others = re.escape(delimiter + "\t" * (delimiter == " "))

    def short(cell: re.Match[str]) -> str:
        return cell[0] if len(cell[0]) <= 2 * MAX_ID_BYTES + 2 else '""'

    return split_line(re.sub(f'(?:"[^"]*+")++|[^{others}]++', short, line), delimiter)


def _is_no_record(line: str, row: list[str], layout: TableLayout) -> bool:
    """Whether a line is blank or a comment. A row whose id starts with # looks like a comment."""
    if not line.startswith(COMMENT_MARKS):
        return not line.strip(DELIMITERS + '"')
    if len(row) != layout.width or len(row[0]) == 1 or row[0][1].isspace():
        return True
    sign = row[layout.columns["sign"]].strip().lower() if "sign" in layout.columns else "0"
    return not (NUMBER.fullmatch(sign) or sign in SIGN_WORDS)


def _row_fault(line: str, row: list[str], width: int) -> tuple[str, str] | None:
    if len(line) > MAX_RECORD_BYTES:
        return "too_large", f"the row is longer than {MAX_RECORD_BYTES} characters"
    if not row:
        return "too_large", f"a cell is longer than {csv.field_size_limit()} characters"
    if line.startswith(COMMENT_MARKS):
        return (
            "bad_row",
            f"this could be a comment or a row: quote an id that starts with {line[0]}",
        )
    if any(cell.strip() for cell in row[width:]):
        return "bad_row", f"{len(row)} cells, where the table has {width}: is a delimiter unquoted?"
    return None


def _undecoded(cells: list[str]) -> list[int]:
    text = "".join(cells)
    if text.isascii() or not UNDECODED.search(text):
        return []
    return [at for at, cell in enumerate(cells) if UNDECODED.search(cell)]
