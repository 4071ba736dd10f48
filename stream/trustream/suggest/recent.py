"""The ties made since an index was built. Adding some costs no Python for each."""

import secrets
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trustream.engine.threads import require_pools

HASH_SEED = secrets.randbits(64)
RUN = 1 << 17
"""So many are sorted together. Until then, each search reads them all."""
MAX_PIECES = 64
NO_TIES = pl.DataFrame(schema={"src": pl.String, "dst": pl.String})


class Run(NamedTuple):
    """Ties by a hash of their source, and then in the order in which they were made."""

    hashes: NDArray[np.uint64]
    ties: pl.DataFrame

    def of(self, sources: NDArray[np.uint64]) -> pl.DataFrame:
        starts = self.hashes.searchsorted(sources)
        counts = self.hashes.searchsorted(sources, "right") - starts
        return self.ties[
            np.arange(counts.sum()) + (starts - counts.cumsum() + counts).repeat(counts)
        ]


class Recent(NamedTuple):
    runs: tuple[Run, ...] = ()
    newest: pl.DataFrame = NO_TIES

    def plus(self, ties: pl.DataFrame) -> Self:
        newest = self.newest.vstack(ties)
        if len(newest) < RUN:
            return self._replace(
                newest=newest.rechunk() if newest.n_chunks() > MAX_PIECES else newest
            )
        sources = hashed(newest["src"])
        order = sources.argsort(stable=True)
        return type(self)((*self.runs, Run(sources[order], newest[order])))

    def targets(self, sources: list[str], most: int) -> dict[str, list[str]]:
        """Of those sources who have any, latest first."""
        if not self.runs and self.newest.is_empty():
            return {}
        require_pools("polars")
        hashes = hashed(pl.Series(sources, dtype=pl.String))
        ties = pl.concat([*(run.of(hashes) for run in self.runs), self.newest]).lazy()
        latest = pl.col("dst").reverse().unique(maintain_order=True).head(most)
        theirs = ties.filter(pl.col("src").is_in(sources)).group_by("src").agg(latest)
        return dict(theirs.collect().iter_rows())


def hashed(ids: pl.Series) -> NDArray[np.uint64]:
    """They hold only within this process."""
    return ids.hash(HASH_SEED).to_numpy()
