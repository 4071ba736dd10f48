"""Several logs as one stream of batches, in the order in which they are to be applied."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from trustream.errors import UsageError
from trustream.ingest.batch import BATCH, Fault, dates_of, dead_letter
from trustream.ingest.files.formats import Log, open_file, open_frame
from trustream.ingest.files.matching import LogContext
from trustream.ingest.files.ordering import ExternalSorter, TimeKeys
from trustream.ingest.files.text import STANDARD_INPUT, OpenFile, name_of, opened
from trustream.ingest.json_events import encode_events
from trustream.ingest.preview import PreviewedRecord, outcomes
from trustream.ingest.reading import Reading, Scale
from trustream.ingest.times import DAY, HORIZON, last_credible_date
from trustream.records import DeadLetter
from trustream.settings.mapping import Source

LINE_BITS = 40  # a place is the log's number, then this many bits of line number
NO_EVENTS = BATCH.to_frame()


class Chunk(NamedTuple):
    batch: pl.DataFrame
    dead_letters: Sequence[DeadLetter] = ()
    skipped: int = 0


class Logs:
    """Reads logs as chunks, for one iteration. A log is a path, `-` (stdin) or a frame."""

    def __init__(
        self,
        logs: Sequence[Any],
        reading: Reading | None = None,
        sources: Sequence[Source] = (),
        earlier_scale: Scale | None = None,
    ) -> None:
        self._reading = reading = reading or Reading()
        self._logs = list(logs) if reading.users is None else [reading.users, *logs]
        self.paths = [Path(log) for log in self._logs if _is_path(log)]
        self._names = [name_of(log) if _is_path(log) else "frame" for log in self._logs]
        if self._names.count(name_of(STANDARD_INPUT)) > 1:
            raise UsageError("standard input can be read only once")
        self._contexts = [LogContext(name, reading, sources, earlier_scale) for name in self._names]
        if reading.users is not None:
            plain = Reading(encoding=reading.encoding)
            self._contexts[0] = LogContext(self._names[0], plain, is_users_file=True)
        self._sizes = [_size(log) for log in self._logs]
        self._bytes_read = self._events_read = self._events_out = 0
        self._file: OpenFile | None = None
        self._earlier_scale, self._scales = earlier_scale, set[Scale | None]()
        self.warnings: list[str] = []
        """What may have been misread, and the option that settles it."""

    @property
    def progress(self) -> float | None:
        """The share of the work that is done, where the sizes are known."""
        if not all(self._sizes):
            return None
        return self._bytes_read / sum(self._sizes) * self._events_out / max(self._events_read, 1)

    @property
    def scale(self) -> Scale | None:
        """The rating scale for a state to keep, after reading. Mappings count if they agree."""
        mapped = next(iter(self._scales)) if len(self._scales) == 1 else None
        return self._reading.scale or mapped or self._earlier_scale

    def __iter__(self) -> Iterator[Chunk]:
        for chunk in self._ordered():
            self._events_out += len(chunk.batch)
            yield chunk

    def whole(self) -> pl.DataFrame:
        """Return every event as one batch, or raise `UsageError` at the first bad record."""
        batches = []
        for chunk in self:
            for letter in chunk.dead_letters:
                raise UsageError(f"{letter.origin}: {letter.detail}")
            batches.append(chunk.batch)
        return pl.concat(batches or [NO_EVENTS])

    def dead_letters(self, faults: list[Fault], batch: pl.DataFrame) -> list[DeadLetter]:
        """Return dead letters for a batch's events that the engine refused."""
        if not faults:
            return []
        refused = batch.filter(pl.col("place").is_in([fault.place for fault in faults]))
        raw = dict(zip(refused["place"], encode_events(refused), strict=True))
        return [dead_letter(fault, self._origin(fault.place), raw[fault.place]) for fault in faults]

    def preview(self, limit: int) -> list[PreviewedRecord]:
        """Return what becomes of the first records of each log. The rest is not read."""
        found: list[PreviewedRecord] = []
        for number, name in enumerate(self._names):
            wanted = len(found) + limit
            with self._open(number) as log:
                origin = partial("{}:{}".format, name)
                while len(found) < wanted and (block := next(log.blocks, None)):
                    left = wanted - len(found)
                    found += outcomes(block.decoded, block.places, left, origin, block.raw)
                try:
                    self.warnings += [f"{name}: {warning}" for warning in log.warnings()]
                except UsageError as error:
                    self.warnings.append(f"{name}: {error}")
        return found

    def _ordered(self) -> Iterator[Chunk]:
        sorter, time_keys = ExternalSorter(), TimeKeys()
        random = np.random.default_rng(0) if self._reading.order == "shuffle" else None
        for number, context in enumerate(self._contexts):
            with self._open(number) as log:
                order = self._reading.order or ("time" if "ts" in log.fields else "file")
                if context.is_users_file:
                    yield from self._users(log)
                    continue
                if order == "file":
                    yield from map(Chunk, sorter.sorted())
                    sorter = ExternalSorter()
                    yield from self._chunks(number, log)
                    continue
                for batch, dead_letters, skipped in self._chunks(number, log):
                    yield Chunk(NO_EVENTS, dead_letters, skipped)
                    key = pl.Series(random.random(len(batch))) if random else time_keys.of(batch)
                    sorter.add(batch.with_columns(key=key))
        yield from map(Chunk, sorter.sorted())

    def _users(self, log: Log) -> Iterator[Chunk]:
        """Yield the file of users, dated 0 so that it brings back nobody who was forgotten."""
        batches = [NO_EVENTS]
        for batch, dead_letters, skipped in self._chunks(0, log):
            yield Chunk(NO_EVENTS, dead_letters, skipped)
            batches.append(batch)
        users = pl.concat(batches).with_columns(pl.col("ts").fill_null(0))
        if "labels" in log.fields and users["src"].is_duplicated().any():  # a row for each label
            labels = pl.col("labels").explode().drop_nulls().unique(maintain_order=True).implode()
            users = users.with_columns(
                labels=pl.when(pl.col("labels").is_not_null()).then(labels.over("src"))
            )
        if log.fields and "labels" not in log.fields:
            self.warnings.append(f"{self._names[0]}: no column is called labels")
        yield Chunk(users)

    @contextmanager
    def _open(self, number: int) -> Iterator[Log]:
        given, context = self._logs[number], self._contexts[number]
        if not _is_path(given):
            yield open_frame(given, context)
            return
        with opened(given) as self._file, open_file(self._file, context) as log:
            yield log

    def _chunks(self, number: int, log: Log) -> Iterator[Chunk]:
        base, in_future = number << LINE_BITS, 0
        self._scales |= log.scales
        for (batch, faults, skipped), raw, _ in log.blocks:
            if self._file and self._sizes[number]:
                position = self._file.position() or self._sizes[number]
                self._bytes_read = sum(self._sizes[:number]) + position
            self._events_read += len(batch)
            in_future += int((dates_of(batch) > last_credible_date()).sum())
            letters = [dead_letter(f, self._origin(base + f.place), raw(f.place)) for f in faults]
            placed = batch.with_columns(batch["place"] + base) if base else batch
            yield Chunk(placed, letters, skipped)
        warnings = log.warnings()
        if in_future:
            warnings.append(
                f"{in_future:,} events are dated more than {HORIZON // DAY} days from now, and take"
                " the time of the events before them"
            )
        self.warnings += [f"{self._names[number]}: {warning}" for warning in warnings]

    def _origin(self, place: int) -> str:
        number, line = divmod(place, 1 << LINE_BITS)
        return f"{self._names[number]}:{line}"


def _is_path(log: Any) -> bool:
    return isinstance(log, str | os.PathLike)


def _size(log: Any) -> int:
    """Return a file's size, or 0 for a frame or a pipe."""
    return Path(log).stat().st_size if _is_path(log) and Path(log).is_file() else 0
