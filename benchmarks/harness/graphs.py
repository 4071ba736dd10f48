"""Large graphs of follows whose users have labels and content, made without an engine."""

import numpy as np
import polars as pl

from trustream.engine.state import GraphView
from trustream_core.graph.kinds import Relation
from trustream_core.profiles.matrices import blocks

LABELS, FEATURES = 10, 128
LABELLED = 5
"""One run of `LABELS` users in this many gives their labels."""


def platform(users: int, links: int, content: str) -> GraphView:
    """Heavy-tailed follows, a third of them within a label. User i's label is i mod `LABELS`."""
    random = np.random.default_rng(0)
    rows = np.arange(users)
    table = pl.DataFrame({"row": rows}).select(
        user=pl.col("row").cast(pl.String),
        name=pl.lit(None, pl.String),
        labels=pl.when(pl.Series(is_labelled(rows))).then(
            pl.concat_list(pl.format("label{}", pl.col("row") % LABELS))
        ),
        text=pl.lit(None, pl.String),
        vector=pl.lit(None, pl.List(pl.Float32)),
    )
    make = {"vector": vectors, "text": texts}[content]
    parts = [make(rows[part], random) for part in blocks(users, FEATURES)]
    table = table.with_columns(pl.concat(parts).alias(content))

    sources = random.integers(users, size=links)
    targets = (users * random.random(links) ** 3).astype(int)
    targets += (random.random(links) < 0.3) * (sources % LABELS - targets % LABELS)
    codes = np.unique(np.minimum(sources, targets) * users + np.maximum(sources, targets))
    pairs = np.column_stack(np.divmod(codes, users)).astype(np.uint32)
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    return GraphView(table, pairs, np.full(pairs.shape, Relation.FOLLOW, np.uint8))


def is_labelled(rows: np.ndarray) -> np.ndarray:
    return rows // LABELS % LABELLED == 0


def vectors(rows: np.ndarray, random: np.random.Generator) -> pl.Series:
    values = random.standard_normal((len(rows), FEATURES), np.float32)
    values[np.arange(len(rows)), rows % LABELS] += 1.5
    return pl.Series(values).arr.to_list()


def texts(rows: np.ndarray, random: np.random.Generator) -> pl.Series:
    """Twelve words from a Zipfian vocabulary of 200,000, of which two lean to the label."""
    words = (200_000 ** random.random((len(rows), 12))).astype(int)
    words[:, :2] += rows[:, None] % LABELS - words[:, :2] % LABELS
    return pl.Series(words * 7919).cast(pl.List(pl.String)).list.join(" ")
