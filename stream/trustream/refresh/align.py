"""Embeddings in the coordinates of the refresh before, so that consumers can compare the two."""

import polars as pl
from scipy.linalg import orthogonal_procrustes

from trustream_core.profiles.community import Fit

ANCHORS = 20_000


def aligned(fit: Fit, users: pl.Series, previous: pl.DataFrame) -> Fit:
    """Training can turn the whole space. Turning it back changes no cosine within a refresh."""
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
    turn, _ = orthogonal_procrustes(fit.embeddings[anchors["row"]].astype(float), before)
    turn = turn.astype(before.dtype)
    return fit._replace(
        embeddings=fit.embeddings @ turn, label_embeddings=fit.label_embeddings @ turn
    )
