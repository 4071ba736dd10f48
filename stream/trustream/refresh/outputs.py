"""Turning a fitted model's arrays into a table of profiles, aligned with the last one."""

import numpy as np
import polars as pl
from scipy.linalg import orthogonal_procrustes

from trustream.refresh.table import PROFILE_SCHEMA
from trustream_core.profiles.data import Fit, Ranking
from trustream_core.profiles.matrices import blocks

ANCHORS = 20_000
"""The most users on whom the rotation is fitted."""


def aligned(fit: Fit, users: pl.Series, previous: pl.DataFrame) -> Fit:
    """Rotate the embeddings onto the `previous` ones, so that consumers can compare the two.

    Training can rotate the whole space. Rotating it back changes no cosine within a refresh.
    """
    width = fit.embeddings.shape[1]
    anchors = (
        previous.select("user", "embedding")
        .gather_every(previous.height // ANCHORS + 1)
        .filter(pl.col("embedding").list.len() == width)
        .join(users.to_frame("user").with_row_index("row"), on="user", maintain_order="left")
    )
    if anchors.is_empty():
        return fit
    before = anchors["embedding"].list.to_array(width).to_numpy()
    rotation, _ = orthogonal_procrustes(fit.embeddings[anchors["row"]].astype(float), before)
    rotation = rotation.astype(before.dtype)
    return fit._replace(
        embeddings=fit.embeddings @ rotation, label_embeddings=fit.label_embeddings @ rotation
    )


def profile_table(
    users: pl.DataFrame, labels: list[str], fit: Fit, top_scores: int, number: int
) -> pl.DataFrame:
    """Return a row for each user, in `PROFILE_SCHEMA`."""
    names = pl.Series(labels, dtype=pl.String)
    parts = [
        _labels_and_scores(
            users["labels"][rows], names, fit.ranking.of(rows), top_scores
        ).with_columns(
            user=users["user"][rows],
            embedding=pl.Series(fit.embeddings[rows]).arr.to_list(),
            refresh=pl.lit(number, pl.Int64),
        )
        for rows in blocks(users.height, 64 + fit.ranking.labels.shape[1])
    ]
    ordered = [part.select(PROFILE_SCHEMA.names()) for part in parts]
    return pl.concat([PROFILE_SCHEMA.to_frame(), *ordered])


def _labels_and_scores(
    own: pl.Series, names: pl.Series, ranking: Ranking, top_scores: int
) -> pl.DataFrame:
    """Return `labels`, `scores` and `given`. Given labels score 1, and replace decided ones."""
    users = own.list.unique(maintain_order=True).to_frame("label").with_row_index("row")
    given = (own.list.len() > 0).fill_null(False)
    stated = users.explode("label").drop_nulls()
    decided = ranking.decided & ~given.to_numpy()[:, None]
    rows, places = np.nonzero(decided | (np.arange(decided.shape[1]) < top_scores))
    inferred = pl.DataFrame(
        {
            "row": rows.astype(np.uint32),
            "label": names.gather(ranking.labels[rows, places]),
            "score": ranking.scores[rows, places],
            "decided": decided[rows, places],
        }
    )
    entries = pl.concat(
        [
            stated.with_columns(score=pl.lit(1, pl.Float32), decided=True),
            inferred.join(stated, on=["row", "label"], how="anti", maintain_order="left"),
        ]
    ).filter(pl.col("decided") | (pl.int_range(pl.len()).over("row") < top_scores))
    lists = entries.group_by("row").agg(
        labels=pl.col("label").filter("decided"), scores=pl.struct("label", "score")
    )
    return users.join(lists, on="row", how="left", maintain_order="left").select(
        pl.col("labels", "scores").fill_null([]), given=given
    )
