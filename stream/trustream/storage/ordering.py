"""A stable sort of more events than should be in memory at once."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

RUN_BYTES = 1 << 26
PIECE_ROWS = 1 << 14
ORDER = ("key", "place")


class Sorter:
    """Takes batches with a `key` column. Sorted runs wait on disk, in pieces, to be merged."""

    def __init__(self) -> None:
        self._batches: list[pl.DataFrame] = []
        self._bytes = 0.0
        self._runs: list[list[Path]] = []
        self._folder: TemporaryDirectory[str] | None = None

    def add(self, batch: pl.DataFrame) -> None:
        self._batches.append(batch)
        self._bytes += batch.estimated_size()
        if self._bytes > RUN_BYTES:
            self._folder = self._folder or TemporaryDirectory(prefix="trustream-")
            self._runs.append([])
            for number, piece in enumerate(self._sorted_run()):
                path = Path(self._folder.name, f"{len(self._runs)}-{number}.parquet")
                piece.write_parquet(path, compression="lz4", statistics=False)
                self._runs[-1].append(path)

    def sorted(self) -> Iterator[pl.DataFrame]:
        """Everything that was added, without the key."""
        runs: list[Iterator[pl.DataFrame]] = [map(pl.read_parquet, run) for run in self._runs]
        heads = {run: next(run, None) for run in [*runs, self._sorted_run()]}
        while live := {run: head for run, head in heads.items() if head is not None}:
            # No piece still on disk can hold anything before the earliest end of those in hand.
            key, place = min(head.select(ORDER).row(-1) for head in live.values())
            is_ready = (pl.col("key") < key) | (pl.col("key") == key) & (pl.col("place") <= place)
            ready = []
            for run, head in live.items():
                ready.append(head.filter(is_ready))
                heads[run] = (
                    head[len(ready[-1]) :] if len(ready[-1]) < len(head) else next(run, None)
                )
            yield pl.concat(ready).sort(ORDER).drop("key")
        if self._folder:
            self._folder.cleanup()

    def _sorted_run(self) -> Iterator[pl.DataFrame]:
        batches, self._batches, self._bytes = self._batches, [], 0
        return pl.concat(batches).sort(ORDER).iter_slices(PIECE_ROWS) if batches else iter(())


def held_back(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The same events in the same order, but none until the last has been read."""
    sorter, count = Sorter(), 0
    for batch in batches:
        sorter.add(batch.with_row_index("key", count))
        count += len(batch)
    return sorter.sorted()
