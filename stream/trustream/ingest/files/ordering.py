"""Puts events in order, with a stable external sort for more than should be in memory at once."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from trustream.ingest.batch import as_batch, dates_of
from trustream.ingest.files.text import writing_temporary_files
from trustream.ingest.times import last_credible_date
from trustream_core.graph.kinds import Kind

RUN_BYTES = 1 << 26
BLOCK_ROWS = 1 << 15


class TimeKeys:
    """Makes the sort keys for time order, from batches given as they were written.

    An event without a credible date stays behind the one before it. A forget without one stays
    behind all that were before it, or it would not erase them. If none of them has a date either,
    nothing says when it happened, and it goes last.
    """

    def __init__(self) -> None:
        self._last = self._latest = -np.inf

    def of(self, batch: pl.DataFrame) -> pl.Series:
        dates, is_forget = dates_of(batch), batch["kind"] == Kind.FORGET
        is_dated = ((dates <= last_credible_date()) & ((dates > 0) | ~is_forget)).fill_null(False)
        dates, is_undated_forget = dates.set(~is_dated, None), is_forget & ~is_dated
        latest = dates.fill_null(-np.inf).cum_max().clip(self._latest)
        latest = latest.set(is_undated_forget & (latest == -np.inf), np.inf).cum_max()
        keys = latest.zip_with(is_undated_forget, dates)
        keys = keys.fill_null(strategy="forward").fill_null(self._last)
        if len(keys):
            self._last, self._latest = keys[-1], latest[-1]
        return keys


# Ours, since at 10M events polars 2.2 took twice the memory, or 1.8 times the CPU when made to
# spill (by an unstable variable), and DuckDB 2.0 took 1.5 times the CPU.
class ExternalSorter:
    """Sorts batches by their `key` column. Sorted runs are spilled to disk, and then merged."""

    def __init__(self) -> None:
        self._batches: list[pl.DataFrame] = []
        self._bytes = 0.0
        self._runs: list[list[Path]] = []
        self._folder: TemporaryDirectory[str] | None = None

    def add(self, batch: pl.DataFrame) -> None:
        if batch.is_empty():
            return
        used = pl.DataFrame([column for column in batch if column.null_count() < len(column)])
        self._batches.append(used)
        self._bytes += used.estimated_size()
        if self._bytes > RUN_BYTES:
            with writing_temporary_files():
                self._spill()

    def sorted(self) -> Iterator[pl.DataFrame]:
        """Yield everything that was added, in order and without the key."""
        runs: list[Iterator[pl.DataFrame]] = [map(pl.read_parquet, run) for run in self._runs]
        yield from map(as_batch, _merged([*runs, self._sorted_run()]))
        if self._folder:
            self._folder.cleanup()

    def _spill(self) -> None:
        self._folder = self._folder or TemporaryDirectory(prefix="trustream-")
        self._runs.append([])
        for number, block in enumerate(self._sorted_run()):
            # Through memory, because polars reports a full disk as a fault in the data.
            block.write_parquet(packed := io.BytesIO(), compression="lz4", statistics=False)
            path = Path(self._folder.name, f"{len(self._runs)}-{number}.parquet")
            path.write_bytes(packed.getbuffer())
            self._runs[-1].append(path)

    def _sorted_run(self) -> Iterator[pl.DataFrame]:
        batches, self._batches, self._bytes = self._batches, [], 0
        return _in_order(batches).iter_slices(BLOCK_ROWS) if batches else iter(())


def spooled(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Read every batch, spilling to disk if need be, and then return them in the same order."""
    sorter, count = ExternalSorter(), 0
    for batch in batches:
        sorter.add(batch.with_row_index("key", count))
        count += len(batch)
    return sorter.sorted()


def _merged(runs: list[Iterator[pl.DataFrame]]) -> Iterator[pl.DataFrame]:
    """Merge sorted runs. Of equal keys, those of an earlier run come first."""
    heads = {at: head for at, run in enumerate(runs) if (head := next(run, None)) is not None}
    while heads:
        # No block still on disk can hold anything before the earliest end of those in memory.
        end, ending = min((head["key"][-1], at) for at, head in heads.items())
        ready = []
        for at, head in heads.items():
            keys = head["key"].to_numpy()
            if count := int(keys.searchsorted(end, "right" if at <= ending else "left")):
                ready.append(head[:count])
                heads[at] = head[count:] if count < len(head) else next(runs[at], head[:0])
        heads = {at: head for at, head in heads.items() if len(head)}
        yield _in_order(ready)


def _in_order(parts: list[pl.DataFrame]) -> pl.DataFrame:
    events = pl.concat(parts, how="diagonal")
    return events if events["key"].is_sorted() else events.sort("key", maintain_order=True)
