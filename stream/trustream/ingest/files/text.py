"""Opens a file, compressed or not, and reads it as blocks of whole lines."""

import codecs
import io
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import gettempdir
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from xopen import xopen

from trustream.errors import TrustreamError, UsageError
from trustream.ingest.checks import MAX_RECORD_BYTES

BLOCK_BYTES = 1 << 22
BLOCK_LINES = 1 << 17
STANDARD_INPUT = "-"
OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook or a zip archive. Save the sheet as CSV, or unpack the archive.",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV.",
    b"Obj\x01": "an Avro container. Convert it to JSON Lines or Parquet.",
    b"ARROW1\0": "an Arrow file. Convert it to Parquet.",
    b"SQLite format 3\0": "an SQLite database. Export the table as CSV.",
}


class OpenFile(NamedTuple):
    stored: BinaryIO
    content: io.BufferedReader

    def position(self) -> int | None:
        """Return how many of the stored bytes have been read, or None once all have."""
        return None if self.stored.closed else self.stored.tell()


class Lines(NamedTuple):
    first: int  # the number of the first line, from 1
    data: bytes  # UTF-8, in which every line ends with a line feed

    def records(self) -> list[bytes]:
        records = self.data.split(b"\n")
        records.pop()  # a slice would visit every one of them twice
        return records

    def texts(self) -> list[str]:
        """Return the lines as text. Bytes that are not UTF-8 become lone surrogates."""
        return self.data.decode(errors="surrogateescape").split("\n")[:-1]

    def head(self, count: int) -> "Lines":
        return Lines(self.first, self.data[: len(self.data) - len(self.after(count).data)])

    def after(self, count: int) -> "Lines":
        *passed, rest = self.data.split(b"\n", count)
        return Lines(self.first + len(passed), rest)


@contextmanager
def opened(path: str | Path) -> Iterator[OpenFile]:
    """Open a file, or standard input for `-`. Errors within the block are given its name."""
    name = name_of(path)
    with ExitStack() as stack:
        try:
            is_piped = str(path) == STANDARD_INPUT
            stored = sys.stdin.buffer if is_piped else stack.enter_context(Path(path).open("rb"))
        except OSError as error:
            raise UsageError(f"cannot open {name}: {error.strerror}") from None
        if os.name == "posix" and not stored.seekable():
            # Polars handles Ctrl-C in a way that lets a wait for a silent pipe go on.
            signal.siginterrupt(signal.SIGINT, True)
        try:
            yield OpenFile(stored, io.BufferedReader(_Decompressed(stored)))
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None
        except (OSError, UnicodeError) as error:
            raise TrustreamError(f"{name} is cut short or damaged: {error}") from None


def name_of(path: str | Path) -> str:
    return "standard input" if str(path) == STANDARD_INPUT else str(path)


def read_lines(content: io.BufferedReader, encoding: str) -> Iterator[Lines]:
    """Yield blocks of lines in UTF-8. Undecodable bytes are kept, and reject only their record.

    A line past the record limit is cut just beyond it, so it never fills the memory.
    """
    for mark, advice in OTHER_FORMATS.items():
        if content.peek().startswith(mark):
            raise UsageError(f"this is {advice}")
    blocks = _as_utf8(content, encoding)
    first = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    if first.count(0, 0, 200) > len(first[:200]) / 4:
        raise UsageError(f"this is not {encoding} text. If it is UTF-16, give --encoding utf-16.")
    number, unfinished, after_return = 1, b"", False
    for block in chain([first], blocks):
        block = block.removeprefix(b"\n") if after_return else block
        after_return = block.endswith(b"\r")
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        ends, start = line_ends(block) + 1, 0
        for at in range(0, len(ends), BLOCK_LINES):
            some = ends[at : at + BLOCK_LINES]
            yield Lines(number, unfinished + memoryview(block)[start : some[-1]])
            number, unfinished, start = number + len(some), b"", some[-1]
        unfinished = (unfinished + block[start:])[: MAX_RECORD_BYTES + 1]
    if unfinished:
        yield Lines(number, unfinished + b"\n")


def line_ends(data: bytes) -> np.ndarray:
    """Return the offsets of the line feeds. NumPy finds them without holding up other threads."""
    return np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))


@contextmanager
def writing_temporary_files() -> Iterator[None]:
    """Blame a failed write on the temporary folder, and not on the log that is being read."""
    try:
        yield
    except OSError as error:
        if error.errno is None:  # not the system's, but that of a reader of a damaged log
            raise
        raise TrustreamError(
            f"cannot write to the temporary folder {gettempdir()}: {error.strerror}."
            " Make room there, or set TMPDIR to another."
        ) from None


class _Decompressed(io.RawIOBase):
    """A file's content, with OSError in place of each decompressor's own errors."""

    def __init__(self, stored: BinaryIO) -> None:
        self._content: Any = xopen(stored, "rb", threads=0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return self._content.readinto(buffer)
        except Exception as error:
            raise OSError(str(error)) from error


def _as_utf8(content: BinaryIO, encoding: str) -> Iterator[bytes]:
    try:
        if codecs.lookup(encoding).name == "utf-8":
            return iter(partial(content.read, BLOCK_BYTES), b"")
        text = io.TextIOWrapper(content, encoding, "surrogateescape", newline="")
    except LookupError:
        raise UsageError(f"unknown --encoding {encoding}") from None
    blocks = iter(partial(text.read, BLOCK_BYTES), "")
    return (block.encode(errors="surrogateescape") for block in blocks)
