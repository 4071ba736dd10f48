"""Lists of words or of labels as sparse matrices.

Text in any script as TF-IDF over hashed words and character n-grams. It needs no download.

Warnings for an operator's file that has no effect, which nothing else would show.
"""

import logging
import zlib
from array import array
from collections.abc import Iterable
from functools import cache

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from trustream.refresh.digests import Associations
from trustream_core.profiles.data import Text
from trustream_core.profiles.matrices import TINY, blocks, scaled


def vocabulary_of(lists: pl.Series) -> pl.Series:
    """Each item once, sorted, so that its position does not depend on the order of the lists.

    >>> vocabulary_of(pl.Series([["b", "a"], [], None, ["b"]])).to_list()
    ['a', 'b']
    """
    return lists.explode().drop_nulls().unique().sort()


def incidence(lists: pl.Series, vocabulary: pl.Series) -> csr_array:
    """[lists, vocabulary]: how often each list holds each item. Other items are left out."""
    items = lists.to_frame("item").lazy().with_row_index("row").explode("item")
    known = vocabulary.to_frame("item").lazy().with_row_index("column")
    cells = items.join(known, on="item").select(pl.col("row", "column").cast(pl.Int32)).collect()
    return csr_array(
        (np.ones(cells.height, np.float32), (cells["row"].to_numpy(), cells["column"].to_numpy())),
        shape=(len(lists), len(vocabulary)),
    )


BUCKETS = 1 << 20
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""Scripts that put no space between words."""
WORD = rf"[{UNSPACED}]{{1,32}}|[\w&&[^{UNSPACED}]]{{1,32}}|\p{{Extended_Pictographic}}"


def words_of(texts: pl.Series) -> pl.Series:
    """Lower-case words and emoji. In a script without spaces, a whole phrase is one word.

    >>> words_of(pl.Series(["Trail-runner 喜欢跑步!"])).to_list()
    [['trail', 'runner', '喜欢跑步']]
    """
    return texts.str.normalize("NFKC").str.to_lowercase().str.extract_all(WORD)


def hashed_text(words: pl.Series) -> Text:
    """Each distinct word is cut into n-grams once, however many users wrote it."""
    vocabulary = vocabulary_of(words)
    counts, grams = incidence(words, vocabulary), _hashed_grams(vocabulary)
    counts.data = 1 + np.log(counts.data)

    documents = np.count_nonzero(np.diff(counts.indptr))
    writers = np.minimum(np.bincount(counts.indices, minlength=len(vocabulary)) @ grams, documents)
    rarity = 1 + np.log((1 + documents) / (1 + writers))
    grams = scaled(grams, np.ones(len(vocabulary)), rarity)

    squares = np.zeros(len(words))
    for rows in blocks(len(words), 16 * counts.nnz // max(len(words), 1)):
        squares[rows] = (counts[rows] @ grams).power(2).sum(axis=1)
    return Text(scaled(counts, np.maximum(squares, TINY) ** -0.5), grams)


def pieces(word: str, sizes: tuple[int, ...]) -> list[str]:
    """The word's character n-grams.

    >>> pieces("runs", (3, 4))
    ['run', 'uns', 'runs']
    """
    return [word[at : at + size] for size in sizes for at in range(len(word) - size + 1)]


def _hashed_grams(vocabulary: pl.Series) -> csr_array:
    hashes, ends = array("I"), [0]
    for word, unspaced in zip(vocabulary, vocabulary.str.contains(f"[{UNSPACED}]"), strict=True):
        grams = pieces(word, (1, 2)) if unspaced else [f"={word}", *pieces(f"<{word}>", (3, 4))]
        hashes.extend(zlib.crc32(gram.encode()) for gram in grams)
        ends.append(len(hashes))
    used, columns = np.unique(np.asarray(hashes) % BUCKETS, return_inverse=True)
    cells = (np.ones(len(hashes), np.float32), columns.astype(np.int32), np.array(ends, np.int32))
    return csr_array(cells, shape=(len(vocabulary), len(used)))


logger = logging.getLogger(__name__)


def warn_of_associations(associations: Associations, labels: Iterable[str]) -> None:
    known = set(labels)
    if known and associations and all(len(known.intersection(each)) < 2 for each in associations):
        warn_once(
            "--associations has no effect: none of its sets holds two labels that users have."
            " Labels must match exactly, also in case."
        )


@cache
def warn_once(message: str) -> None:
    """A service refreshes every minute, and an evaluation for each split."""
    logger.warning(message)
