"""How the lines of a text table are cut into cells."""

import csv
from collections.abc import Iterable
from typing import Any

# Where two fit equally, the earlier wins: cells hold commas and spaces more often than tabs.
DELIMITERS = "\t;,| "
COMMENT_MARKS = ("#", "%")


def split(lines: Iterable[str], delimiter: str, *, strict: bool = False) -> Any:
    """A `csv.reader`. As a delimiter, a space stands for any run of spaces and tabs."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip(" ") for line in lines)
    ended = (f"{line}\n" for line in lines)
    return csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=strict)


def split_line(line: str, delimiter: str) -> list[str]:
    """One line by itself, however its quotes are set. No cells, if one is past csv's limit."""
    try:
        return next(split([line], delimiter), [])
    except csv.Error:
        return []


def find_delimiter(lines: list[str], needed: int, *, has_text: bool) -> str:
    """The first delimiter that gives most lines the cells they need, or failing that, two."""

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
