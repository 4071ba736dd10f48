"""Lists of labels and of words as sparse matrices.

Text in any script becomes TF-IDF over hashed words and character n-grams, which needs no download.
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

logger = logging.getLogger(__name__)
BUCKETS = 1 << 20
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""Scripts that put no space between words."""
WORD = rf"[{UNSPACED}]{{1,32}}|[\w&&[^{UNSPACED}]]{{1,32}}|\p{{Extended_Pictographic}}"


def vocabulary_of(lists: pl.Series) -> pl.Series:
    """Return each item once, sorted, so that the order of the lists does not matter.

    >>> vocabulary_of(pl.Series([["b", "a"], [], None, ["b"]])).to_list()
    ['a', 'b']
    """
    return lists.explode().drop_nulls().unique().sort()


def incidence(lists: pl.Series, vocabulary: pl.Series) -> csr_array:
    """Return [lists, vocabulary]: how often each list holds each item. Others are left out."""
    items = lists.to_frame("item").lazy().with_row_index("row").explode("item")
    known = vocabulary.to_frame("item").lazy().with_row_index("column")
    cells = items.join(known, on="item").select(pl.col("row", "column").cast(pl.Int32)).collect()
    return csr_array(
        (np.ones(cells.height, np.float32), (cells["row"].to_numpy(), cells["column"].to_numpy())),
        shape=(len(lists), len(vocabulary)),
    )


def label_matrix(sets: pl.Series | Associations, labels: pl.Series) -> csr_array:
    """Return [sets, labels], with 1 where the set holds the label."""
    lists = sets if isinstance(sets, pl.Series) else [list(each) for each in sets]
    return incidence(pl.Series(lists, dtype=pl.List(pl.String)), labels).sign()


def words_of(texts: pl.Series) -> pl.Series:
    """Return lower-case words and emoji. In a script without spaces, a phrase is one word.

    >>> words_of(pl.Series(["Trail-runner 喜欢跑步!"])).to_list()
    [['trail', 'runner', '喜欢跑步']]
    """
    return texts.str.normalize("NFKC").str.to_lowercase().str.extract_all(WORD)


def hashed_text(words: pl.Series) -> Text:
    """Return TF-IDF rows. Each distinct word is cut into n-grams once, however often it occurs."""
    vocabulary = vocabulary_of(words)
    counts, grams = incidence(words, vocabulary), _hashed_grams(vocabulary)
    counts.data = 1 + np.log(counts.data)

    documents = np.count_nonzero(np.diff(counts.indptr))
    frequency = np.minimum(
        np.bincount(counts.indices, minlength=len(vocabulary)) @ grams, documents
    )
    idf = 1 + np.log((1 + documents) / (1 + frequency))
    grams = scaled(grams, np.ones(len(vocabulary)), idf)

    squares = np.zeros(len(words))
    for rows in blocks(len(words), 16 * counts.nnz // max(len(words), 1)):
        squares[rows] = (counts[rows] @ grams).power(2).sum(axis=1)
    return Text(scaled(counts, np.maximum(squares, TINY) ** -0.5), grams)


def ngrams(word: str, sizes: tuple[int, ...]) -> list[str]:
    """Return the word's character n-grams.

    >>> ngrams("runs", (3, 4))
    ['run', 'uns', 'runs']
    """
    return [word[at : at + size] for size in sizes for at in range(len(word) - size + 1)]


def warn_of_associations(associations: Associations, labels: Iterable[str]) -> None:
    """Warn if the operator's sets have no effect, which nothing else would show."""
    known = set(labels)
    if known and associations and all(len(known.intersection(each)) < 2 for each in associations):
        warn_once(
            "--associations has no effect: none of its sets holds two labels that users have."
            " Labels must match exactly, also in case."
        )


@cache
def warn_once(message: str) -> None:
    """Log each message once: a service refreshes every minute, and `evaluate` for each split."""
    logger.warning(message)


def _hashed_grams(vocabulary: pl.Series) -> csr_array:
    hashes, ends = array("I"), [0]
    for word, unspaced in zip(vocabulary, vocabulary.str.contains(f"[{UNSPACED}]"), strict=True):
        grams = ngrams(word, (1, 2)) if unspaced else [f"={word}", *ngrams(f"<{word}>", (3, 4))]
        hashes.extend(zlib.crc32(gram.encode()) for gram in grams)
        ends.append(len(hashes))
    used, columns = np.unique(np.asarray(hashes) % BUCKETS, return_inverse=True)
    cells = (np.ones(len(hashes), np.float32), columns.astype(np.int32), np.array(ends, np.int32))
    return csr_array(cells, shape=(len(vocabulary), len(used)))
