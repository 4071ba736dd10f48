"""Profiles as a table, and as records."""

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


def profile_records(frame: pl.DataFrame) -> Iterator[Profile]:
    """The rows as records. Numbers are rounded, so that their JSON is short."""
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
    """The table of some records, such as those read back from the profiles topic."""
    rows = [
        msgspec.structs.asdict(profile)
        | {"scores": [{"label": label, "score": score} for label, score in profile.scores.items()]}
        for profile in profiles
    ]
    return pl.DataFrame(rows, schema=PROFILE_SCHEMA)
