"""An open-addressing hash table that compiled loops can read and write.

An entry is a few 32-bit words. A mask says which of their bits are the key, and the rest are the
value. A slot whose first word is zero is free, so no key may start with zero.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, UInt32
from numpy.typing import NDArray

from trustream_core.allocation import on_cpu, table_of
from trustream_core.blocks import Columns, blocks, in_blocks
from trustream_core.compiled import kernel, read, scramble, write

Entry = UInt32[Array, " words"]
Mask = tuple[int, ...]

MAX_LOAD = 0.7
SMALLEST = 1 << 17


class Contents(NamedTuple):
    """A table as a loop holds it."""

    slots: UInt32[Array, "capacity words"]
    counts: UInt32[Array, " 3"]  # as in `Table`

    def with_entry(self, slot: Array, entry: Entry, used: Array, live: Array) -> "Contents":
        counts = jnp.stack([self.counts[SIZE], used, live])
        return Contents(write(self.slots, slot, entry), counts)


SIZE, USED, LIVE = range(3)


class Table(NamedTuple):
    contents: Contents
    size: int  # how many slots there are so far: a power of two
    used: int  # at least as many as are not free
    live: int  # the entries that count towards a cap

    def fits(self, more: int) -> bool:
        return self.used + more <= MAX_LOAD * self.size

    def slots(self) -> NDArray[np.uint32]:
        """A view, which must be dropped before a loop takes the table."""
        return np.asarray(self.contents.slots)[: self.size]

    def copy(self) -> "Table":
        contents = Contents(table_of(self.slots()), on_cpu(self.contents.counts))
        return self._replace(contents=contents)


def build(mask: Mask, entries: NDArray[np.uint32], used: int, live: int, room: int = 0) -> Table:
    """A table of `entries`, whose keys differ, that can take `room` more."""
    size = SMALLEST
    while MAX_LOAD * size < used + room:
        size *= 2
    free = table_of(np.broadcast_to(np.uint32(0), (size, len(mask))))
    contents = Contents(free, on_cpu(np.array([size, used, live], np.uint32)))
    for block, count in blocks([entries]):
        contents = _insert(mask, contents, block, count)
    return Table(contents, size, used, live)


def update(
    loop: Callable[..., tuple[Contents, Array]], table: Table, events: Columns, cap: int
) -> tuple[Table, NDArray[np.uint32]]:
    """Take a table through events. Returns it, and [answers, events] words. Consumes `table`."""
    contents, answers = in_blocks(loop, table.contents, events, cap)
    return Table(contents, *np.asarray(contents.counts).tolist()), answers()


def home(mask: Mask, table: Contents, key: Entry) -> UInt32[Array, ""]:
    """The first slot to try. It rises with the hash, so a table is copied in one sweep."""
    first, second = key[0] & jnp.uint32(mask[0]), key[1] & jnp.uint32(mask[1])
    return scramble(scramble(first) + second) >> lax.clz(table.counts[SIZE] - 1)


def find(mask: Mask, table: Contents, key: Entry) -> tuple[UInt32[Array, ""], Entry]:
    """The slot that holds `key`, or the free one where it belongs, and what is in it."""

    def taken_by_another(probe: tuple[Array, Entry]) -> Array:
        _, entry = probe
        difference = jnp.uint32(0)
        for word, bits in enumerate(mask):
            difference |= (entry[word] ^ key[word]) & jnp.uint32(bits)
        return (entry[0] != 0) & (difference != 0)

    def onwards(probe: tuple[Array, Entry]) -> tuple[Array, Entry]:
        slot = (probe[0] + 1) & (table.counts[SIZE] - 1)
        return slot, read(table.slots, slot)

    first = home(mask, table, key)
    return lax.while_loop(taken_by_another, onwards, (first, read(table.slots, first)))


def touch(mask: Mask, table: Contents, key: Entry) -> UInt32[Array, ""]:
    """A word from where the search for `key` will start."""
    return read(table.slots, home(mask, table, key))[0]


@kernel(static=1)
def _insert(
    mask: Mask, table: Contents, entries: UInt32[Array, "block words"], count: UInt32[Array, ""]
) -> Contents:
    def insert(i: Array, table: Contents) -> Contents:
        entry = read(entries, i)
        slot, _ = find(mask, table, entry)
        return table._replace(slots=write(table.slots, slot, entry))

    return lax.fori_loop(jnp.uint32(0), count, insert, table)
