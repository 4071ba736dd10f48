"""Text as the mean of its words' pre-trained vectors."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl
from xopen import xopen

from trustream.errors import UsageError
from trustream.refresh.text import UNSPACED, incidence, ngrams, vocabulary_of, warn_once
from trustream_core.profiles.matrices import unit_rows


def mean_word_vectors(words: pl.Series, path: Path) -> np.ndarray:
    """Return a unit row for each list of words, or zeros where the file has none of them."""
    vocabulary = vocabulary_of(words)
    # Without a word splitter, a phrase stands for every short word that is found inside it.
    unspaced = vocabulary.str.contains(f"[{UNSPACED}]")
    parts = [
        ngrams(word, (1, 2, 3, 4)) if phrase else [word]
        for word, phrase in zip(vocabulary, unspaced, strict=True)
    ]
    known, table = read_word2vec(path, set(chain.from_iterable(parts)))
    if len(vocabulary) and not known:
        warn_once(f"profiles.word2vec has no effect: {path} has none of the users' words.")
    inside = incidence(
        pl.Series(parts, dtype=pl.List(pl.String)), pl.Series(known, dtype=pl.String)
    )
    return unit_rows(incidence(words, vocabulary) @ (inside @ table))


def read_word2vec(path: Path, wanted: set[str]) -> tuple[list[str], np.ndarray]:
    """Return the wanted words that the file has, in any case, each with its first vector."""
    found: dict[str, np.ndarray] = {}
    try:
        width, has_header, binary = _layout(path)
        with xopen(path, "rb", threads=0) as file:
            if has_header:
                file.readline()
            for spelling, numbers in _binary(file, width) if binary else _text(file):
                word = spelling.removeprefix(BOM_UTF8).decode(errors="replace").lower()
                if word in wanted and word not in found:
                    found[word] = _vector(numbers, width, binary)
    except (OSError, EOFError, ValueError) as error:
        raise UsageError(f"profiles.word2vec: cannot read {path}: {error}") from error
    return list(found), np.array(list(found.values()), np.float32).reshape(len(found), width)


def _layout(path: Path) -> tuple[int, bool, bool]:
    """Return a vector's width, whether a header gives it, and whether the numbers are binary."""
    with xopen(path, "rb", threads=0) as file:
        first = file.readline(1 << 20).removeprefix(BOM_UTF8).split()
        second = file.readline(1 << 20).split()
    if len(first) == 2 and all(field.isdigit() for field in first):
        width = int(first[1])
        return width, True, len(second) != width + 1 or not _are_numbers(second[1:])
    if len(first) < 2 or not _are_numbers(first[1:]):
        raise ValueError("it starts with neither `WORDS WIDTH` nor a word and its vector")
    return len(first) - 1, False, False


def _are_numbers(fields: list[bytes]) -> bool:
    return not b"".join(fields).strip(b"0123456789+-.eE")


def _text(file: BinaryIO) -> Iterator[list[bytes]]:
    return (fields for line in file if len(fields := line.split(maxsplit=1)) == 2)


def _binary(file: BinaryIO, width: int) -> Iterator[list[bytes]]:
    pending = b""
    while chunk := file.read(1 << 20):
        pending, start = pending + chunk, 0
        while 0 <= (space := pending.find(b" ", start)) < len(pending) - 4 * width:
            end = space + 1 + 4 * width
            yield [pending[start:space].lstrip(), pending[space + 1 : end]]
            start = end
        pending = pending[start:]
    if pending.strip():
        raise ValueError("it ends in the middle of a vector")


def _vector(numbers: bytes, width: int, binary: bool) -> np.ndarray:
    vector = np.frombuffer(numbers, "<f4") if binary else np.array(numbers.split(), np.float32)
    if len(vector) != width or not np.isfinite(vector).all():
        raise ValueError(f"a word does not have {width} finite numbers")
    return vector
