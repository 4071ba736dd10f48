"""The operator's file of labels that belong together."""

from pathlib import Path

import msgspec

from trustream.codec.cells import split_labels
from trustream.errors import UsageError
from trustream.storage.dialect import COMMENT_MARKS, split_line
from trustream.storage.text import opened, read_lines


class _LabelSet(msgspec.Struct):
    labels: list[str | int]


_LABEL_SET = msgspec.json.Decoder(list[str | int] | _LabelSet)


def read_associations(path: str | Path, encoding: str = "utf-8") -> list[list[str]]:
    """Sets of labels that belong together, one on each line: JSON, or a row of a table."""
    with opened(path) as file:
        lines = [line.strip() for run in read_lines(file.content, encoding) for line in run.texts()]
        sets = []
        for number, line in enumerate(lines, 1):
            try:
                line.encode()
                if line and not line.startswith(COMMENT_MARKS):
                    sets.append(_label_set(line))
            except UnicodeError:
                raise UsageError(f"line {number} is not {encoding}: give --encoding") from None
            except msgspec.DecodeError as error:
                raise UsageError(f"line {number} is not a list of labels: {error}") from None
        if not (associations := [labels for labels in sets if len(labels) > 1]):
            raise UsageError("no line has two labels. Put commas, semicolons or tabs between them.")
    return associations


def _label_set(line: str) -> list[str]:
    if line.startswith(("[", "{")):
        found = _LABEL_SET.decode(line)
        return [str(label) for label in (found if isinstance(found, list) else found.labels)]
    rows = (split_line(line, delimiter) for delimiter in "\t;|,")
    cells = next((row for row in rows if len(row) > 1), None)
    if cells is None:
        return split_labels(line.strip('"'))
    return [cell.strip() for cell in cells if cell.strip()]
