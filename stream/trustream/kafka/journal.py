"""The journal: what the learner applied, in the order in which it did.

A transaction covers records and offsets but not a model, and partitions interleave differently on
every read. So a model is always a snapshot, plus this topic from the snapshot's offset on.
"""

import io
from collections.abc import Iterable, Iterator
from typing import Any, Self

import msgspec
import numpy as np
import polars as pl

from trustream.errors import TrustreamError
from trustream.ingest.batch import as_batch
from trustream.kafka.cluster import Cluster, Offsets
from trustream.kafka.reader import IDLE_SECONDS, Reader
from trustream_core.graph.kinds import Kind

FORMAT = 2
"""In every record's key, so that an earlier release stops at the first one that it meets."""
PIECE_BYTES = 900_000
"""An entry is cut into records of this size, so no batch is too large for a broker."""


class Cursor(msgspec.Struct, frozen=True):
    """The place of a journal entry in a model's history, and the input offsets after it."""

    lineage: str
    """Drawn at random when the history begins."""
    sequence: int
    """How many epochs and steps it has had."""
    topic_ids: dict[str, str]
    inputs: Offsets
    """The next input records to apply."""
    paused: dict[str, tuple[str, list[int]]] = {}
    """The id and offsets of each source that has left the settings, in case it comes back."""

    def next(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, sequence=self.sequence + 1, **changes)

    def follows(self, earlier: "Cursor") -> bool:
        return (self.lineage, self.sequence) == (earlier.lineage, earlier.sequence + 1)


class Claim(msgspec.Struct, tag=True):
    """A new leader's first entry. Whatever earlier leaders committed lies before it."""

    leader: str


class Epoch(msgspec.Struct, tag=True):
    """A new leader's second entry: the settings and semantics of the steps that follow."""

    cursor: Cursor
    settings: dict[str, Any]
    semantics: int


class Step(msgspec.Struct, tag=True):
    """One applied batch, with its effective times, and the cursor after it."""

    cursor: Cursor
    checksum: int
    """Of the scores that were published for it."""
    forgotten: list[str]
    events: bytes

    @classmethod
    def of(cls, cursor: Cursor, batch: pl.DataFrame, checksum: int) -> Self:
        used = [
            c for c in batch if (c.null_count() < len(c) or c.name == "kind") and c.name != "place"
        ]
        buffer = io.BytesIO()
        # Newer Arrow strings are views, which would bring along the bytes of rejected records.
        pl.DataFrame(used).write_ipc_stream(buffer, compat_level=pl.CompatLevel.oldest())
        forgets = batch["kind"].to_numpy() == Kind.FORGET.value
        forgotten = batch["src"].filter(pl.Series(forgets)).to_list() if forgets.any() else []
        return cls(cursor, checksum, forgotten, buffer.getvalue())


def events_of(steps: Iterable[Step]) -> tuple[pl.DataFrame, list[int]]:
    """Return the events of these steps as one batch, and how many each step has."""
    parts = [pl.read_ipc_stream(step.events) for step in steps]
    events = pl.concat(parts, how="diagonal", rechunk=True)
    places = pl.Series("place", np.arange(len(events), dtype=np.uint64))
    return as_batch(events.hstack([places])), list(map(len, parts))


Entry = Claim | Epoch | Step
DECODER = msgspec.msgpack.Decoder(Entry)


def pieces(entry: Entry) -> Iterator[tuple[bytes, bytes]]:
    """Yield an entry's keys and values. The key `1/3/2` is piece 1 of 3, in format 2."""
    data = msgspec.msgpack.encode(entry)
    starts = range(0, len(data), PIECE_BYTES)
    for number, start in enumerate(starts, 1):
        yield b"%d/%d/%d" % (number, len(starts), FORMAT), data[start : start + PIECE_BYTES]


class JournalReader:
    def __init__(self, cluster: Cluster, offset: int) -> None:
        self._topic = cluster.journal
        self._reader = Reader(cluster, {self._topic: [offset]})
        self._pieces: list[bytes] = []

    @property
    def offset(self) -> int:
        return self._reader.offsets[self._topic][0]

    def read(self, wait: float = IDLE_SECONDS) -> list[tuple[Entry, int]]:
        """Return the entries that have arrived, each with the offset that follows it."""
        polled, entries = self._reader.read(wait), []
        for key, value, offset in zip(polled.keys, polled.values, polled.offsets, strict=True):
            try:
                number, count, *format = map(int, key.split(b"/"))
                if format > [FORMAT]:
                    raise ValueError
                # An entry that lacks a piece was cut by truncation, or never wholly committed.
                self._pieces = [*self._pieces, value] if number > 1 else [value]
                if number == count == len(self._pieces):
                    entries.append((DECODER.decode(b"".join(self._pieces)), offset + 1))
                    self._pieces = []
            except ValueError:
                raise TrustreamError(
                    f"record {offset} of {self._topic} was written by a later release of trustream,"
                    " or by something else. Upgrade, or begin a new journal with --init-from."
                ) from None
        return entries

    def close(self) -> None:
        self._reader.close()
