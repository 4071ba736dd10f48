"""Lists of words or of labels as sparse matrices."""

import numpy as np
import polars as pl
from scipy.sparse import csr_array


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
