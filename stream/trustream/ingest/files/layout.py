"""Detects the delimiter, the header and the columns of a text table from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import Any, NamedTuple

import polars as pl

from trustream.errors import UsageError
from trustream.ingest import cells, columns
from trustream.ingest.checks import MAX_RECORD_BYTES
from trustream.ingest.columns import Columns
from trustream.ingest.reading import Reading
from trustream.ingest.tables import LARGEST_RATING
from trustream.ingest.times import to_seconds
from trustream.settings.mapping import Source

# Where two fit equally, the earlier wins: cells hold commas and spaces more often than tabs.
DELIMITERS = "\t;,| "
COMMENT_MARKS = ("#", "%")
SAMPLE_ROWS = 50
FLOAT_ID = re.compile(r"\d+\.0|\d[.,]\d+E\+\d\d")
"""What pandas makes of integers once one is missing, and a spreadsheet of long ones."""


class TableLayout(NamedTuple):
    delimiter: str
    columns: Columns
    width: int
    header: list[str] | None = None
    first_row: int = 0  # the index of the line after the header


def of_links(lines: list[str], reading: Reading) -> TableLayout:
    """Return the layout of a table of events, which need not have a header."""
    positions = columns.by_position(reading)
    sample = _TextSample(lines, 2 if reading.edge_type or positions else 3)
    layout = sample.find_header(lambda header: _if_complete(columns.by_name(header, reading)))
    if layout is None:
        (at, first), (_, second) = [*sample.rows.items(), (0, []), (0, [])][:2]
        has_header = _has_value(second) and not _has_value(first)
        if not positions and (has_header or reading.columns):
            raise columns.unknown_header(first, reading)
        default = _default_columns(sample, reading)
        layout = TableLayout(sample.delimiter, default, sample.width, None, sample.first_row)
        layout = layout._replace(header=first, first_row=at + 1) if has_header else layout
    if positions and max(positions.values()) >= layout.width:
        raise UsageError(f"--columns {reading.columns} names more than the {layout.width} here")
    if not columns.is_complete(positions or layout.columns):
        raise UsageError("this is not JSON Lines, Parquet or a table with src and dst columns")
    return layout._replace(columns=positions or layout.columns)


def of_users(lines: list[str]) -> TableLayout:
    """Return the layout of a table of users. Without a header it is user, labels, text."""
    sample = _TextSample(lines, 3, has_text=True)
    if layout := sample.find_header(lambda header: _if_complete(columns.of_users(header))):
        return layout
    first = next(iter(sample.rows.values()), [])
    if columns.of_users(first):
        raise columns.unknown_users_header(first)
    if sample.delimiter == " " and sample.width > 2:
        raise UsageError("put tabs, commas or semicolons between user, labels and text")
    return TableLayout(sample.delimiter, {"user": 0, "labels": 1, "text": 2}, max(sample.width, 3))


def of_source(lines: list[str], source: Source) -> TableLayout:
    """Return the layout of a table whose header has a mapping's fields."""
    sample = _TextSample(lines, 2)
    if layout := sample.find_header(lambda header: columns.of_source(header, source)):
        return layout
    raise columns.unknown_source_header(next(iter(sample.rows.values()), []), source)


def has_our_header(lines: list[str]) -> bool:
    sample = _TextSample(lines, 2)
    return bool(sample.find_header(lambda header: {"src": 0} if columns.are_ours(header) else {}))


def float_id_warnings(lines: list[str], layout: TableLayout) -> list[str]:
    """Warn of ids that were saved as floating-point numbers."""
    rows = [split_line(line, layout.delimiter) for line in lines[:SAMPLE_ROWS]]
    for field in sorted(layout.columns.keys() & {"src", "dst", "user"}):
        ids = [row[at].strip() for row in rows if (at := layout.columns[field]) < len(row)]
        if 2 * len(floats := list(filter(FLOAT_ID.fullmatch, ids))) >= len(ids) > 0:
            return [
                f"ids such as {floats[0]} were saved as floating-point numbers. They are read as"
                " written, so 7.0 is not the user 7. Save them as text or as integers."
            ]
    return []


def split(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Any:
    """Return a `csv.reader`. As a delimiter, a space stands for any run of spaces and tabs."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip(" ") for line in lines)
    ended = (f"{line}\n" for line in lines)
    return csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict)


def split_line(line: str, delimiter: str) -> list[str]:
    """Split one line, however its quotes are set. Return no cells if one is past csv's limit."""
    try:
        return next(split([line], delimiter), [])
    except csv.Error:
        return []


class _TextSample:
    """The start of a table, whose rows need at least `needed` cells."""

    def __init__(self, lines: list[str], needed: int, *, has_text: bool = False) -> None:
        self._lines = dict(_first_lines(lines))
        self._data = {
            at: text for at, text in self._lines.items() if not text.startswith(COMMENT_MARKS)
        }
        self._needed = needed
        self.delimiter = _find_delimiter(list(self._data.values()), needed, has_text=has_text)
        rows = {at: split_line(line, self.delimiter) for at, line in self._data.items()}
        widths = Counter(map(len, rows.values()))
        self.width = max(widths, key=widths.__getitem__, default=0)
        # A spreadsheet pads a title to the width of its table, and may say what its delimiter is.
        titles = list(takewhile(lambda at: not has_text and _is_title(rows[at], self.width), rows))
        self.first_row = titles[-1] + 1 if 0 < len(titles) < len(rows) else 0
        self.rows = {
            at: row for at, row in rows.items() if len(row) == self.width and at >= self.first_row
        }

    def find_header(self, name: Callable[[list[str]], Columns]) -> TableLayout | None:
        """Return the layout if a line above the data, even a comment, names enough columns."""
        for at, line in self._lines.items():
            row = self.rows.get(at, [])
            if sum(map(bool, row)) >= self._needed and _has_value(row):
                break
            others = DELIMITERS.strip(" ") if at in self._data else ""
            for delimiter in dict.fromkeys(self.delimiter + others):
                header = split_line(line.lstrip("".join(COMMENT_MARKS)), delimiter)
                if (found := name(header)) and self._can_be_header(at, header, delimiter):
                    return TableLayout(delimiter, found, len(header), header, at + 1)
        return None

    def _can_be_header(self, at: int, header: list[str], delimiter: str) -> bool:
        """Tell a header from prose, which can say "from" and "to" but is not as wide as a row."""
        if delimiter != " " and at in self._data:
            return True
        below = (line for other, line in self._data.items() if other > at)
        return any(len(split_line(line, delimiter)) == len(header) for line in below)


def _find_delimiter(lines: list[str], needed: int, *, has_text: bool) -> str:
    """Return the first delimiter that gives most lines the cells they need, or else two cells."""

    def fit(delimiter: str) -> tuple[bool, bool, float]:
        rows = [split_line(line, delimiter) for line in lines]
        if delimiter == " " and has_text:
            return False, False, 0.5  # only where no line has any other
        full = sum(sum(bool(cell.strip()) for cell in row) >= needed for row in rows)
        cut = sum(len(row) > 1 for row in rows)
        if 2 * full > len(rows):
            return True, True, 0
        return False, delimiter != " " and 2 * cut > len(rows), cut

    return max(DELIMITERS, key=fit)


def _is_title(row: list[str], width: int) -> bool:
    is_padded = len(row) == width > 2 and not any(row[1:])
    return is_padded or (bool(row) and row[0].startswith("sep="))


def _if_complete(found: Columns) -> Columns:
    return found if columns.is_complete(found) else {}


def _first_lines(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Yield the first lines that are not blank, comments included, with their indexes."""
    rows = size = 0
    for at, line in enumerate(lines):
        if line.strip(DELIMITERS):
            yield at, line.encode(errors="replace").decode()
            rows += not line.startswith(COMMENT_MARKS)
            size += len(line)
            if rows == SAMPLE_ROWS or (rows > 3 and size > MAX_RECORD_BYTES):
                return


def _has_value(row: list[str]) -> bool:
    column = pl.Series(row, dtype=pl.String)
    return cells.to_signs(column).count() > 0 or to_seconds(column).is_finite().any()


def _default_columns(sample: _TextSample, reading: Reading) -> Columns:
    """Return src, dst, sign, ts. In an unsigned list, the time may stand in the sign's place."""
    if reading.edge_type and sample.width == 3:
        third = to_seconds(pl.Series([row[2] for row in sample.rows.values()]), reading.time_format)
        if (third.fill_nan(None) >= LARGEST_RATING).any():
            return {"src": 0, "dst": 1, "ts": 2}
    return dict(zip(("src", "dst", "sign", "ts"), range(sample.width), strict=False))
