"""The delimiter, the header and the columns of a text table, from its first lines."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import NamedTuple

import polars as pl

from trustream.codec import cells, columns
from trustream.codec.checks import MAX_RECORD_BYTES
from trustream.codec.columns import Columns
from trustream.codec.ratings import LARGEST_RATING
from trustream.codec.times import to_seconds
from trustream.errors import UsageError
from trustream.reading import Reading
from trustream.settings.mapping import Source
from trustream.storage.dialect import COMMENT_MARKS, DELIMITERS, find_delimiter, split_line

SAMPLE_ROWS = 50
FLOAT_ID = re.compile(r"\d+\.0|\d[.,]\d+E\+\d\d")
"""What pandas makes of integers once one is missing, and a spreadsheet of long ones."""


class Layout(NamedTuple):
    delimiter: str
    columns: Columns
    width: int
    header: list[str] | None = None
    first_row: int = 0  # the index of the line after the header


class Sample:
    """The start of a table, whose rows need at least `needed` cells."""

    def __init__(self, lines: list[str], needed: int, *, has_text: bool = False) -> None:
        self._lines = dict(_first_lines(lines))
        self._data = {
            at: text for at, text in self._lines.items() if not text.startswith(COMMENT_MARKS)
        }
        self._needed = needed
        self.delimiter = find_delimiter(list(self._data.values()), needed, has_text=has_text)
        rows = {at: split_line(line, self.delimiter) for at, line in self._data.items()}
        self.width = max(
            widths := Counter(map(len, rows.values())), key=widths.__getitem__, default=0
        )
        # A spreadsheet pads a title to the width of its table, and may say what its delimiter is.
        titles = (
            [] if has_text else list(takewhile(lambda at: _is_title(rows[at], self.width), rows))
        )
        self.first_row = titles[-1] + 1 if 0 < len(titles) < len(rows) else 0
        self.rows = {
            at: row for at, row in rows.items() if len(row) == self.width and at >= self.first_row
        }

    def under_header(self, name: Callable[[list[str]], Columns]) -> Layout | None:
        """The layout, if a line above the data names enough columns. It may be in a comment."""
        for at, line in self._lines.items():
            row = self.rows.get(at, [])
            if sum(map(bool, row)) >= self._needed and _has_value(row):
                break
            others = DELIMITERS.strip(" ") if at in self._data else ""
            for delimiter in dict.fromkeys(self.delimiter + others):
                header = split_line(line.lstrip("".join(COMMENT_MARKS)), delimiter)
                if (found := name(header)) and self._can_head(at, header, delimiter):
                    return Layout(delimiter, found, len(header), header, at + 1)
        return None

    def _can_head(self, at: int, header: list[str], delimiter: str) -> bool:
        """Prose can say "from" and "to" too, but it is not as wide as the rows."""
        if delimiter != " " and at in self._data:
            return True
        below = (line for other, line in self._data.items() if other > at)
        return any(len(split_line(line, delimiter)) == len(header) for line in below)


def of_links(lines: list[str], reading: Reading) -> Layout:
    positions = columns.by_position(reading)
    sample = Sample(lines, 2 if reading.edge_type or positions else 3)
    layout = sample.under_header(lambda header: _if_complete(columns.by_name(header, reading)))
    if layout is None:
        (at, first), (_, second) = [*sample.rows.items(), (0, []), (0, [])][:2]
        has_header = _has_value(second) and not _has_value(first)
        if not positions and (has_header or reading.columns):
            raise columns.unknown_header(first, reading)
        layout = Layout(
            sample.delimiter, _unnamed(sample, reading), sample.width, None, sample.first_row
        )
        layout = layout._replace(header=first, first_row=at + 1) if has_header else layout
    if positions and max(positions.values()) >= layout.width:
        raise UsageError(f"--columns {reading.columns} names more than the {layout.width} here")
    if not columns.is_complete(positions or layout.columns):
        raise UsageError("this is not JSON Lines, Parquet or a table with src and dst columns")
    return layout._replace(columns=positions or layout.columns)


def of_users(lines: list[str]) -> Layout:
    sample = Sample(lines, 3, has_text=True)
    if layout := sample.under_header(lambda header: _if_complete(columns.of_users(header))):
        return layout
    first = next(iter(sample.rows.values()), [])
    if columns.of_users(first):
        raise columns.unknown_users_header(first)
    if sample.delimiter == " " and sample.width > 2:
        raise UsageError("put tabs, commas or semicolons between user, labels and text")
    return Layout(sample.delimiter, {"user": 0, "labels": 1, "text": 2}, max(sample.width, 3))


def of_source(lines: list[str], source: Source) -> Layout:
    sample = Sample(lines, 2)
    if layout := sample.under_header(lambda header: columns.of_source(header, source)):
        return layout
    raise columns.unknown_source_header(next(iter(sample.rows.values()), []), source)


def has_our_header(lines: list[str]) -> bool:
    return bool(Sample(lines, 2).under_header(lambda h: {"src": 0} if columns.are_ours(h) else {}))


def spoiled_ids(lines: list[str], layout: Layout) -> list[str]:
    """Doubts about ids that were saved as floating-point numbers."""
    rows = [split_line(line, layout.delimiter) for line in lines[:SAMPLE_ROWS]]
    for field in sorted(layout.columns.keys() & {"src", "dst", "user"}):
        ids = [row[at].strip() for row in rows if (at := layout.columns[field]) < len(row)]
        if 2 * len(floats := list(filter(FLOAT_ID.fullmatch, ids))) >= len(ids) > 0:
            return [
                f"ids such as {floats[0]} were saved as floating-point numbers. They are read as"
                " written, so 7.0 is not the user 7. Save them as text or as integers."
            ]
    return []


def _is_title(row: list[str], width: int) -> bool:
    is_padded = len(row) == width > 2 and not any(row[1:])
    return is_padded or (bool(row) and row[0].startswith("sep="))


def _if_complete(found: Columns) -> Columns:
    return found if columns.is_complete(found) else {}


def _first_lines(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with every comment among them."""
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


def _unnamed(sample: Sample, reading: Reading) -> Columns:
    """Src, dst, sign, ts. In an unsigned list, the time may stand in the sign's place."""
    if reading.edge_type and sample.width == 3:
        third = to_seconds(pl.Series([row[2] for row in sample.rows.values()]), reading.time_format)
        if (third.fill_nan(None) >= LARGEST_RATING).any():
            return {"src": 0, "dst": 1, "ts": 2}
    return dict(zip(("src", "dst", "sign", "ts"), range(sample.width), strict=False))
