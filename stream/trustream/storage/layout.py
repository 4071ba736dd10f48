"""The delimiter, the header and the columns of a text table, from its first lines."""

import csv
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import polars as pl

from trustream.codec import cells
from trustream.codec.columns import Columns, by_name, by_position, is_complete, unknown_header
from trustream.codec.tables import LARGEST_RATING
from trustream.codec.times import to_seconds
from trustream.errors import UsageError
from trustream.reading import Reading

# Where two fit equally, the earlier wins: cells hold commas and spaces more often than tabs.
DELIMITERS = "\t;,| "
COMMENT_MARKS = ("#", "%")
SAMPLE_ROWS = 50
USER_COLUMNS = {"user": 0, "labels": 1, "text": 2}


class Layout(NamedTuple):
    delimiter: str
    columns: Columns
    width: int
    header: list[str] | None = None
    first_row: int = 0  # the index of the line after the header


def split(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Any:
    """A `csv.reader`. As a delimiter, a space stands for any run of spaces and tabs."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    ended = (f"{line}\n" for line in lines)
    return csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict)


def split_line(line: str, delimiter: str) -> list[str]:
    """One line by itself, however its quotes are set. No cells, if one is past csv's limit."""
    try:
        return next(split([line], delimiter), [])
    except csv.Error:
        return []


def find_layout(lines: list[str], reading: Reading, *, of_users: bool) -> Layout:
    sample = list(_sample(lines))
    data = [(at, line) for at, line in sample if not line.startswith(COMMENT_MARKS)]
    positions = by_position(reading)
    needed = 2 if reading.edge_type or positions else 3
    best = _delimiter([line for _, line in data], needed, has_text=of_users)
    for at, line in sample:
        # SNAP and NumPy put the header in a comment.
        for delimiter in dict.fromkeys(
            best if line.startswith(COMMENT_MARKS) else best + DELIMITERS[:-1]
        ):
            header = split_line(line.lstrip("".join(COMMENT_MARKS)), delimiter)
            columns = by_name(header, reading)
            if is_complete(columns) and _heads(header, line, data, delimiter):
                return Layout(delimiter, positions or columns, len(header), header, at + 1)

    rows = [(at, split_line(line, best)) for at, line in data]
    width = Counter(len(row) for _, row in rows).most_common(1)[0][0] if rows else 0
    full = [(at, row) for at, row in rows if len(row) == width]
    if len(full) > 1 and not _has_value(full[0][1]) and _has_value(full[1][1]) and not of_users:
        if not positions:
            raise unknown_header(full[0][1], reading)
        return Layout(best, positions, width, full[0][1], full[0][0] + 1)
    if reading.columns and not positions:
        raise unknown_header(full[0][1] if full else [], reading)
    columns = positions or (USER_COLUMNS if of_users else _unnamed([r for _, r in full], reading))
    if positions and rows and max(positions.values()) >= width:
        raise UsageError(f"--columns {reading.columns} names more columns than the {width} here")
    width = max(width, 1 + max(columns.values())) if of_users else width
    return Layout(best, {field: at for field, at in columns.items() if at < width}, width)


def _sample(lines: list[str]) -> Iterator[tuple[int, str]]:
    """The first lines that are not blank, with every comment among them."""
    rows = 0
    for at, line in enumerate(lines):
        if line.strip(DELIMITERS):
            yield at, line.encode(errors="replace").decode()
            rows += not line.startswith(COMMENT_MARKS)
            if rows == SAMPLE_ROWS:
                return


def _delimiter(lines: list[str], needed: int, *, has_text: bool) -> str:
    """The first delimiter that gives most lines the cells they need, or failing that, two."""

    def fit(delimiter: str) -> tuple[bool, bool, int]:
        rows = [split_line(line, delimiter) for line in lines]
        if delimiter == " " and has_text:
            return False, False, 0
        full = sum(sum(bool(cell.strip()) for cell in row) >= needed for row in rows)
        cut = sum(len(row) > 1 for row in rows)
        if 2 * full > len(rows):
            return True, True, 0
        return False, delimiter != " " and 2 * cut > len(rows), cut

    return max(DELIMITERS, key=fit)


def _heads(header: list[str], line: str, data: list[tuple[int, str]], delimiter: str) -> bool:
    """Prose can say "from" and "to" too, but it is not as wide as the rows."""
    if _has_value(header):
        return False
    if delimiter != " " and not line.startswith(COMMENT_MARKS):
        return True
    return any(len(split_line(row, delimiter)) == len(header) for _, row in data if row != line)


def _has_value(row: list[str]) -> bool:
    column = pl.Series(row, dtype=pl.String)
    return cells.to_signs(column).count() > 0 or to_seconds(column).is_finite().any()


def _unnamed(rows: list[list[str]], reading: Reading) -> Columns:
    """Src, dst, sign, ts. In an unsigned list, the time may stand in the sign's place."""
    columns = {"src": 0, "dst": 1, "sign": 2, "ts": 3}
    if reading.edge_type and rows and len(rows[0]) == 3:
        third = to_seconds(pl.Series([row[2] for row in rows]), reading.time_format).fill_nan(None)
        if (third >= LARGEST_RATING).any():
            return {"src": 0, "dst": 1, "ts": 2}
    return columns
