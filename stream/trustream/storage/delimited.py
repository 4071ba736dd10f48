"""The rows of a CSV, TSV or space-separated table."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import polars as pl

from trustream.codec.batch import Fault
from trustream.codec.cells import SIGN_WORDS
from trustream.codec.checks import MAX_RECORD_BYTES
from trustream.storage.dialect import COMMENT_MARKS, DELIMITERS, split, split_line
from trustream.storage.layout import Layout
from trustream.storage.text import Lines

UNDECODED = re.compile("[\udc80-\udcff]")
NUMBER = re.compile(r"[+-]?[\d.,]+")


class Rows(NamedTuple):
    """Cells by field, with the line number as `place`; the rows that do not fit; and each line."""

    table: pl.DataFrame
    faults: list[Fault]
    raw: Callable[[int], str]


def read_rows(runs: Iterable[Lines], layout: Layout) -> Iterator[Rows]:
    held = Lines(1, [])
    for run in chain(runs, [None]):
        first, lines = held.first, held.lines + (run.lines if run else [])
        skip = max(0, layout.first_row + 1 - first)
        rows, starts = _records(lines, skip, layout.delimiter, is_last=run is None)
        held = Lines(first + starts[-1], lines[starts[-1] :])
        if rows:
            yield _fit(rows, starts, Lines(first, lines), layout)


def _records(
    lines: list[str], start: int, delimiter: str, *, is_last: bool
) -> tuple[list[list[str]], list[int]]:
    """Rows, the line at which each starts, and last the line at which the unread rest starts."""
    rows: list[list[str]] = []
    starts = [start]
    while (start := starts[-1]) < len(lines):
        reader = split(map(lines.__getitem__, range(start, len(lines))), delimiter, strict=True)
        try:
            for row in reader:
                # Tab-separated text is seldom quoted, and prose has quotes of its own.
                if delimiter == "\t" and "\n" in (text := "".join(row)) and "\t" in text:
                    raise csv.Error
                rows.append(row)
                starts.append(start + reader.line_num)
        except csv.Error as error:
            if not is_last and "end of data" in str(error):
                break  # a quoted cell goes on in the next run
            # A stray quote must not swallow the rows after it.
            rows.append(split_line(lines[starts[-1]], delimiter))
            starts.append(starts[-1] + 1)
    return rows, starts


def _fit(rows: list[list[str]], starts: list[int], run: Lines, layout: Layout) -> Rows:
    width, header, lines = layout.width, layout.header, run.lines
    kept, places, faults = [], [], []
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
                faults.append(Fault(run.first + start, *why))
                continue
            row = (row + [""] * width)[:width]
        if row != header:
            kept.append(row)
            places.append(run.first + start)

    columns = {field: [row[at] for row in kept] for field, at in layout.columns.items()}
    garbled = sorted({at for cells in columns.values() for at in _undecoded(cells)})
    for at in garbled:
        faults.append(Fault(places[at], "bad_encoding", "the row is not UTF-8: give --encoding"))
        for cells in columns.values():
            cells[at] = ""
    table = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    table = table.with_columns(pl.all().str.strip_chars(), place=pl.Series(places, dtype=pl.UInt64))
    if garbled:
        table = table.filter(~pl.int_range(pl.len()).is_in(garbled))
    return Rows(table, faults, lambda place: lines[place - run.first])


def _is_no_record(line: str, row: list[str], layout: Layout) -> bool:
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
