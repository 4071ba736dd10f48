"""Which profiles are worth publishing again."""

import polars as pl

from trustream.refresh.frames import SLICE_ROWS

SCORE_TOLERANCE = 0.1
EMBEDDING_TOLERANCE = 0.2
"""A distance between unit vectors: a cosine of 0.98."""


def changed_profiles(new: pl.DataFrame, published: pl.DataFrame) -> pl.DataFrame:
    """The rows of `new` that a consumer could tell from the user's row in `published`.

    Give the row that was last published for each user, not that of the last refresh, so that
    slow drift adds up until it is published.
    """
    if published.is_empty() or new.is_empty():
        return new
    places = published.select("user").with_row_index("place").unique("user", keep="last")
    place = new.select("user").join(places, on="user", how="left", maintain_order="left")["place"]
    changed = [
        _differ(new.slice(start, SLICE_ROWS), published[place.slice(start, SLICE_ROWS)])
        for start in range(0, new.height, SLICE_ROWS)
    ]
    return new.filter(pl.concat(changed))


def _differ(new: pl.DataFrame, old: pl.DataFrame) -> pl.Series:
    """Row by row. `old` is null where nothing was published."""
    return (
        _moved(_decided(new), _decided(old))
        | (new["given"] != old["given"])
        | _embeddings_moved(new["embedding"], old["embedding"])
        | _moved(new["scores"], old["scores"])
    ).fill_null(True)


def _embeddings_moved(new: pl.Series, old: pl.Series) -> pl.Series:
    comparable = (new.list.len() == old.list.len()).fill_null(False)
    gap = new - old.zip_with(comparable, new)
    return ~comparable | ((gap * gap).list.sum() > EMBEDDING_TOLERANCE**2)


def _decided(profiles: pl.DataFrame) -> pl.Series:
    """The labels as scores of 1: comparing lists of strings directly is several times slower."""
    certain = pl.struct(label=pl.element(), score=1.0)
    return profiles["labels"].list.eval(certain).alias("scores")


def _moved(new: pl.Series, old: pl.Series) -> pl.Series:
    """A label that only one side lists counts as zero on the other."""

    def entries(scores: pl.Series, sign: int) -> pl.DataFrame:
        listed = scores.to_frame().with_row_index().explode("scores").unnest("scores")
        return listed.with_columns(pl.col("score") * sign)

    gaps = pl.concat([entries(new, 1), entries(old, -1)]).group_by("index", "label").sum()
    moved = gaps.filter(pl.col("score").abs() > SCORE_TOLERANCE)["index"]
    return pl.repeat(False, len(new), eager=True).scatter(moved.unique(), True)
