"""The kinds, ids and times of a batch, as the arrays that the engine's parts take."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.ingest.batch import dates_of
from trustream_core.graph.ids import Ids
from trustream_core.graph.kinds import EFFECTS, Kind

# NumPy compares a column with one of its own numbers much sooner than with a member of an enum.
QUERY, FORGET = np.uint8(Kind.QUERY), np.uint8(Kind.FORGET)
IS_ANSWERED = np.array([effect.is_answered for effect in EFFECTS])
IS_ABOUT_A_USER = np.array([not effect.is_link for effect in EFFECTS])
"""Both by the number of a kind."""

ENCODING = (
    pl.first().str.join("").cast(pl.Binary).alias("text"),
    pl.first().str.len_bytes().fill_null(0).cum_sum().implode().alias("ends"),
)
UNPLANNED = pl.QueryOptFlags.none()

Link = tuple[Kind, str, str, float | None]
"""A kind, a source, a target and a time."""


class Events(NamedTuple):
    kinds: NDArray[np.uint8]
    ids: Ids  # all the sources, and then all the targets, which may be empty
    times: NDArray[np.float64]  # NaN where unknown

    @classmethod
    def of(cls, batch: pl.DataFrame) -> Self:
        ids = batch["src"].clone().append(batch["dst"])
        return cls(batch["kind"].to_numpy(), encoded(ids), dates_of(batch).to_numpy())

    @classmethod
    def of_links(cls, links: list[Link]) -> Self:
        ids = Ids.of([link[1] for link in links] + [link[2] for link in links])
        kinds = np.frombuffer(bytes([link[0] for link in links]), np.uint8)
        return cls(kinds, ids, np.array([link[3] for link in links], float))


def encoded(ids: pl.Series) -> Ids:
    """Return a column of ids as bytes. A null becomes an empty id."""
    query = ids.to_frame().lazy().select_seq(ENCODING)
    text, ends = query.collect(optimizations=UNPLANNED, engine="in-memory").get_columns()
    return Ids(text.item(), np.concatenate(([0], ends[0].to_numpy())))
