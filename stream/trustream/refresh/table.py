"""The table of profiles: its schema, its rows as records, and which rows have changed."""

from collections.abc import Iterable, Iterator

import msgspec
import polars as pl

from trustream.records import Profile

PROFILE_SCHEMA = pl.Schema(
    {
        "user": pl.String(),
        "labels": pl.List(pl.String),
        "scores": pl.List(pl.Struct({"label": pl.String(), "score": pl.Float32})),
        "given": pl.Boolean(),
        "embedding": pl.List(pl.Float32),
        "refresh": pl.Int64(),
    }
)
SLICE_ROWS = 20_000
SCORE_TOLERANCE = 0.1
EMBEDDING_TOLERANCE = 0.2
"""A distance between unit vectors: a cosine of 0.98."""


def profile_records(frame: pl.DataFrame) -> Iterator[Profile]:
    """Yield the rows as records. Numbers are rounded, so that their JSON is short."""
    entry = pl.element().struct
    for rows in frame.iter_slices(SLICE_ROWS):
        columns = rows.select(
            "user",
            "labels",
            pl.col("scores").list.eval(entry.field("label")).alias("scored"),
            pl.col("scores").list.eval(entry.field("score").cast(pl.Float64).round_sig_figs(4)),
            "given",
            pl.col("embedding").list.eval(pl.element().cast(pl.Float64).round(3)),
            "refresh",
        )
        for user, labels, scored, scores, *rest in zip(
            *map(pl.Series.to_list, columns), strict=True
        ):
            yield Profile(user, labels, dict(zip(scored, scores, strict=True)), *rest)


def profile_frame(profiles: Iterable[Profile]) -> pl.DataFrame:
    """Return the table of some records, such as those read back from the profiles topic."""
    rows = [
        msgspec.structs.asdict(profile)
        | {"scores": [{"label": label, "score": score} for label, score in profile.scores.items()]}
        for profile in profiles
    ]
    return pl.DataFrame(rows, schema=PROFILE_SCHEMA)


def changed_profiles(new: pl.DataFrame, published: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `new` that differ noticeably from the user's row in `published`.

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
    """Return whether each row differs. `old` is null where nothing was published."""
    return (
        _scores_moved(_labels_as_scores(new), _labels_as_scores(old))
        | (new["given"] != old["given"])
        | _embeddings_moved(new["embedding"], old["embedding"])
        | _scores_moved(new["scores"], old["scores"])
    ).fill_null(True)


def _embeddings_moved(new: pl.Series, old: pl.Series) -> pl.Series:
    comparable = (new.list.len() == old.list.len()).fill_null(False)
    gap = new - old.zip_with(comparable, new)
    return ~comparable | ((gap * gap).list.sum() > EMBEDDING_TOLERANCE**2)


def _labels_as_scores(profiles: pl.DataFrame) -> pl.Series:
    """Give each label the score 1: comparing lists of strings is several times slower."""
    certain = pl.struct(label=pl.element(), score=1.0)
    return profiles["labels"].list.eval(certain).alias("scores")


def _scores_moved(new: pl.Series, old: pl.Series) -> pl.Series:
    """Return whether any score of each row moved. A label that is not listed scores 0."""

    def entries(scores: pl.Series, sign: int) -> pl.DataFrame:
        listed = scores.to_frame().with_row_index().explode("scores").unnest("scores")
        return listed.with_columns(pl.col("score") * sign)

    gaps = pl.concat([entries(new, 1), entries(old, -1)]).group_by("index", "label").sum()
    moved = gaps.filter(pl.col("score").abs() > SCORE_TOLERANCE)["index"]
    return pl.repeat(False, len(new), eager=True).scatter(moved.unique(), True)
