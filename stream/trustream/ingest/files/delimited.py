"""The rows of a CSV, TSV or space-separated table."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl

from trustream.ingest.batch import Fault
from trustream.ingest.cells import SIGN_WORDS
from trustream.ingest.checks import MAX_RECORD_BYTES
from trustream.ingest.files.layout import COMMENT_MARKS, DELIMITERS, TableLayout, split, split_line
from trustream.ingest.files.text import Lines, line_ends
from trustream_core.graph.ids import MAX_ID_BYTES

UNDECODED = re.compile("[\udc80-\udcff]")
UNUSUAL_STARTS = np.frombuffer(f"\n{DELIMITERS}{''.join(COMMENT_MARKS)}".encode(), np.uint8)
NUMBER = re.compile(r"[+-]?[\d.,]+")


class Rows(NamedTuple):
    """Cells by field, with the line number as `place`; the rows that do not fit; and each line.

    Where there may be forgets, the table also has what can be read of the rows that do not fit.
    """

    table: pl.DataFrame
    faults: list[Fault]
    raw: Callable[[int], bytes | str]


def read_rows(runs: Iterable[Lines], layout: TableLayout) -> Iterator[Rows]:
    first, held = 1, list[str]()  # the lines of a row whose quoted cell has not ended yet
    for run in chain(runs, [None]):
        if run and not held:
            run = run.after(max(0, layout.first_row + 1 - run.first))
            first = run.first
            if plain := _plain_rows(run, layout):
                yield plain
                continue
        lines = held + (run.texts() if run else [])
        rows, starts = _records(lines, layout, is_last=run is None)
        if rows:
            yield _fit(rows, starts, first, lines, layout)
        first, held = first + starts[-1], lines[starts[-1] :]


def _plain_rows(run: Lines, layout: TableLayout) -> Rows | None:
    """The run as polars reads it, many times as fast, if each line is simply a full row."""
    data, delimiter, width = run.data, layout.delimiter, layout.width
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
    places = pl.Series("place", np.arange(run.first, run.first + len(ends), dtype=np.uint64))
    return Rows(
        table.with_columns(pl.all().str.strip_chars().fill_null(""), places),
        [],
        lambda place: data[starts[place - run.first] : ends[place - run.first]],
    )


def _count_delimiters(data: bytes, ends: np.ndarray, delimiter: int) -> int | None:
    """Those between cells. None if a quote does anything but enclose a whole cell on one line."""
    octets = np.frombuffer(data, np.uint8)
    if b'"' not in data:
        return int(np.count_nonzero(octets == delimiter))
    quotes = np.flatnonzero(octets == ord('"'))
    beside = octets[np.append(quotes[::2] - 1, quotes[1::2] + 1)]
    if not np.isin(beside, [delimiter, ord("\n")]).all() or (quotes.searchsorted(ends) % 2).any():
        return None
    return int(np.count_nonzero(quotes.searchsorted(np.flatnonzero(octets == delimiter)) % 2 == 0))


def _records(
    lines: list[str], layout: TableLayout, *, is_last: bool
) -> tuple[list[list[str]], list[int]]:
    """Rows, the line at which each starts, and last the line at which the unread rest starts."""
    delimiter, rows, starts = layout.delimiter, list[list[str]](), [0]
    while (start := starts[-1]) < len(lines):
        reader = split(map(lines.__getitem__, range(start, len(lines))), delimiter, strict=True)
        try:
            for row in reader:
                end = start + reader.line_num
                if end - starts[-1] > 1 and _is_swallowed(row, layout):
                    raise csv.Error
                rows.append(row)
                starts.append(end)
        except csv.Error as error:
            tried = range(starts[-1], start + reader.line_num)
            may_go_on = not is_last and "end of data" in str(error)
            if may_go_on and sum(len(lines[at]) + 1 for at in tried) <= MAX_RECORD_BYTES:
                break  # in the next run
            # A stray quote must not swallow the rows after it. The last may start a quoted cell.
            for at in tried[:-1] or tried:
                rows.append(split_line(lines[at], delimiter))
                starts.append(at + 1)
    return rows, starts


def _is_swallowed(row: list[str], layout: TableLayout) -> bool:
    """Whether a row of several lines is rather several rows between two stray quotes."""
    # Tab-separated text is seldom quoted, and prose has quotes of its own.
    return len(row) != layout.width or (layout.delimiter == "\t" and "\t" in "".join(row))


def _fit(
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
            if why := _misfit(line, row, width):
                faults.append(Fault(first + start, *why))
                is_too_large = may_forget and why[0] == "too_large"
                if not is_too_large or len(row := _cut_short(line, layout.delimiter)) != width:
                    continue
            row = (row + [""] * width)[:width]
        if row != header:
            kept.append(row)
            places.append(first + start)

    columns = {field: [row[at] for row in kept] for field, at in layout.columns.items()}
    garbled = sorted({at for cells in columns.values() for at in _undecoded(cells)})
    at_fault = {fault.place for fault in faults}
    for at in garbled:
        if places[at] not in at_fault:
            why = "bad_encoding", "the row is not UTF-8: give --encoding"
            faults.append(Fault(places[at], *why))
        for cells in columns.values():
            cells[at] = "" if UNDECODED.search(cells[at]) else cells[at]
    table = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    table = table.with_columns(pl.all().str.strip_chars(), place=pl.Series(places, dtype=pl.UInt64))
    if garbled and not may_forget:
        table = table.filter(~pl.int_range(pl.len()).is_in(garbled))
    return Rows(table, faults, lambda place: lines[place - first])


def _cut_short(line: str, delimiter: str) -> list[str]:
    """The cells of a line, with those emptied that are too long for any id."""
    others = re.escape(delimiter + "\t" * (delimiter == " "))

    def short(cell: re.Match[str]) -> str:
        return cell[0] if len(cell[0]) <= 2 * MAX_ID_BYTES + 2 else '""'

    return split_line(re.sub(f'(?:"[^"]*+")++|[^{others}]++', short, line), delimiter)


def _is_no_record(line: str, row: list[str], layout: TableLayout) -> bool:
    """A blank line or a comment. A row whose id starts with # looks much like the latter."""
    if not line.startswith(COMMENT_MARKS):
        return not line.strip(DELIMITERS + '"')
    if len(row) != layout.width or len(row[0]) == 1 or row[0][1].isspace():
        return True
    sign = row[layout.columns["sign"]].strip().lower() if "sign" in layout.columns else "0"
    return not (NUMBER.fullmatch(sign) or sign in SIGN_WORDS)


def _misfit(line: str, row: list[str], width: int) -> tuple[str, str] | None:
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
