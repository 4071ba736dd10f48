"""A file, compressed or not, as runs of lines."""

import codecs
import io
import lzma
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from xopen import xopen

from trustream.codec.checks import MAX_RECORD_BYTES
from trustream.errors import TrustreamError, UsageError

RUN_CHARACTERS = 1 << 21
STANDARD_INPUT = "-"


class Opened(NamedTuple):
    stored: BinaryIO
    content: io.BufferedReader

    def position(self) -> int | None:
        """How many of the stored bytes have been read, or None once that is all of them."""
        return None if self.stored.closed else self.stored.tell()


class Lines(NamedTuple):
    first: int  # the number of the first line, from 1
    lines: list[str]


@contextmanager
def opened(path: str | Path) -> Iterator[Opened]:
    """Open a file, or standard input for `-`. Errors within the block are given its name."""
    name = name_of(path)
    with ExitStack() as stack:
        try:
            is_piped = str(path) == STANDARD_INPUT
            stored = sys.stdin.buffer if is_piped else stack.enter_context(Path(path).open("rb"))
        except OSError as error:
            raise UsageError(f"cannot open {name}: {error.strerror}") from None
        try:
            content = xopen(stored, "rb", threads=0)
            yield Opened(stored, io.BufferedReader(cast(io.RawIOBase, content)))
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None
        except (EOFError, OSError, UnicodeError, zlib.error, lzma.LZMAError) as error:
            raise TrustreamError(f"{name} is cut short or damaged: {error}") from None


def name_of(path: str | Path) -> str:
    return "standard input" if str(path) == STANDARD_INPUT else str(path)


def read_lines(content: BinaryIO, encoding: str) -> Iterator[Lines]:
    """Bytes that do not decode become lone surrogates, so that they cost only their own record.

    A line past the record limit is cut just beyond it, so it never fills the memory.
    """
    try:
        text = io.TextIOWrapper(content, codecs.lookup(encoding).name, "surrogateescape")
    except LookupError:
        raise UsageError(f"unknown --encoding {encoding}") from None
    number, unfinished = 1, ""
    run = text.read(RUN_CHARACTERS).removeprefix("\N{BYTE ORDER MARK}")
    if run.count("\0", 0, 200) > len(run[:200]) / 4:
        raise UsageError(f"this is not {encoding} text. If it is UTF-16, give --encoding utf-16.")
    while run:
        *lines, unfinished = (unfinished + run).split("\n")
        unfinished = unfinished[: MAX_RECORD_BYTES + 1]
        if lines:
            yield Lines(number, lines)
            number += len(lines)
        run = text.read(RUN_CHARACTERS)
    if unfinished:
        yield Lines(number, [unfinished])
