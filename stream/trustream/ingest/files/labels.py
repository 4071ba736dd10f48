"""Reads the files of labels: associations between them, and the truth for an evaluation."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from trustream.errors import UsageError
from trustream.ingest.cells import split_labels
from trustream.ingest.checks import MAX_LABEL_BYTES, MAX_LABELS, MAX_RECORD_BYTES
from trustream.ingest.files.layout import COMMENT_MARKS, split_line
from trustream.ingest.files.logs import Logs
from trustream.ingest.files.text import opened, read_lines
from trustream.ingest.reading import Reading

DELIMITERS = "\t;|,"


class _LabelSet(msgspec.Struct):
    labels: list[str | int]


_LABEL_SET = msgspec.json.Decoder(list[str | int] | _LabelSet)


def read_associations(path: str | Path, encoding: str = "utf-8") -> list[list[str]]:
    """Read sets of labels that belong together, one on each line: JSON, or a row of a table."""
    with opened(path) as file:
        texts = (line for block in read_lines(file.content, encoding) for line in block.texts())
        lines = dict(_data_lines(texts, encoding))
        # A label may hold another delimiter, so the one that cuts most lines is tried first.
        cuts = {d: sum(len(split_line(line, d)) > 1 for line in lines.values()) for d in DELIMITERS}
        delimiters = sorted(DELIMITERS, key=lambda delimiter: -cuts[delimiter])
        sets = [_checked_label_set(number, line, delimiters) for number, line in lines.items()]
        if not (associations := [labels for labels in sets if len(labels) > 1]):
            raise UsageError("no line has two labels. Put commas, semicolons or tabs between them.")
    return associations


def read_truth(path: str | Path, encoding: str = "utf-8") -> dict[str, list[str]]:
    """Read users' labels in any form that `--users` takes. A bad line is an error."""
    users = Logs([], Reading(users=path, encoding=encoding)).whole()
    truth = dict(users.select("src", "labels").drop_nulls().iter_rows())
    if not truth:
        raise UsageError(f"{path} gives no user's labels")
    return truth


def _data_lines(lines: Iterator[str], encoding: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, 1):
        try:
            if len(line.encode()) > MAX_RECORD_BYTES:
                raise UsageError(f"line {number} is longer than {MAX_RECORD_BYTES} bytes")
        except UnicodeError:
            raise UsageError(f"line {number} is not {encoding}: give --encoding") from None
        if (text := line.strip()) and not text.startswith(COMMENT_MARKS):
            yield number, text


def _checked_label_set(number: int, line: str, delimiters: list[str]) -> list[str]:
    try:
        labels = _label_set(line, delimiters)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"line {number} is not a list of labels: {error}") from None
    if len(labels) > MAX_LABELS or any(len(each.encode()) > MAX_LABEL_BYTES for each in labels):
        raise UsageError(
            f"line {number} has more than {MAX_LABELS} labels, or one over {MAX_LABEL_BYTES} bytes"
        )
    return labels


def _label_set(line: str, delimiters: list[str]) -> list[str]:
    if line.startswith(("[", "{")):
        found = _LABEL_SET.decode(line)
        return [str(label) for label in (found if isinstance(found, list) else found.labels)]
    rows = (split_line(line, delimiter) for delimiter in delimiters)
    cells = next((row for row in rows if len(row) > 1), None)
    if cells is None:
        return split_labels(line.strip('"'))
    return [cell.strip() for cell in cells if cell.strip()]
