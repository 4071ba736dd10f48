"""An open-addressing hash table that compiled loops can read and write.

An entry is a few 32-bit words. A mask says which of their bits are the key, and the rest are the
value. A slot whose first word is zero is free, so no key may start with zero.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, UInt32
from numpy.typing import NDArray

from trustream_core.runtime.allocation import on_cpu, table_of
from trustream_core.runtime.loops import Word, kernel, padded_batches, read, scramble, write

Entry = UInt32[Array, " words"]
Mask = tuple[int, ...]

MAX_LOAD = 0.7
SMALLEST = 1 << 17
LONG_SEARCH = 4


class Occupancy(NamedTuple):
    size: Any  # how many slots there are so far: a power of two
    used: Any  # at least as many as are not free
    live: Any  # the entries that count towards the cap
    cap: Any

    def fits(self, more: int) -> bool:
        return self.used + more <= MAX_LOAD * self.size


class Table(NamedTuple):
    slots: UInt32[Array, "capacity words"]
    counts: UInt32[Array, " 4"]  # as in `Occupancy`

    def with_entry(self, slot: Array, entry: Entry, used: Array, live: Array) -> "Table":
        counts = Occupancy(*self.counts)._replace(used=used, live=live)
        return Table(write(self.slots, slot, entry), jnp.stack(counts))

    def occupancy(self) -> Occupancy:
        return Occupancy(*np.asarray(self.counts).tolist())

    def view(self) -> NDArray[np.uint32]:
        """Return a view of the slots, which must be dropped before a kernel takes the table."""
        return np.asarray(self.slots)[: self.occupancy().size]

    def copy(self) -> "Table":
        return Table(table_of(self.view()), on_cpu(self.counts))


def build(mask: Mask, entries: NDArray[np.uint32], counts: Occupancy, spare: int) -> Table:
    """Return a table of `entries`, whose keys differ, that is large enough for `spare` more."""
    counts = counts._replace(size=SMALLEST)
    while not counts.fits(spare):
        counts = counts._replace(size=2 * counts.size)
    free = table_of(np.broadcast_to(np.uint32(0), (counts.size, len(mask))))
    table = Table(free, on_cpu(np.array(counts, np.uint32)))
    for batch, count in padded_batches(entries):
        table = _insert(mask, table, batch, count)
    return table


def home(mask: Mask, table: Table, key: Entry) -> Word:
    """Return the first slot to try. It rises with the hash, so a table is copied in one sweep."""
    first, second = key[0] & jnp.uint32(mask[0]), key[1] & jnp.uint32(mask[1])
    return scramble(scramble(first) + second) >> lax.clz(table.counts[0] - 1)


def find(mask: Mask, table: Table, key: Entry) -> tuple[Word, Entry]:
    """Return the slot that holds `key`, or the free one where it belongs, and what is in it."""

    def taken_by_another(probe: tuple[Array, Entry]) -> Array:
        _, entry = probe
        difference = jnp.uint32(0)
        for word, bits in enumerate(mask):
            difference |= (entry[word] ^ key[word]) & jnp.uint32(bits)
        return (entry[0] != 0) & (difference != 0)

    def onwards(probe: tuple[Array, Entry]) -> tuple[Array, Entry]:
        slot = (probe[0] + 1) & (table.counts[0] - 1)
        return slot, read(table.slots, slot)

    first = home(mask, table, key)
    return lax.while_loop(taken_by_another, onwards, (first, read(table.slots, first)))


def touch(mask: Mask, table: Table, key: Entry) -> Word:
    """Prefetch the slots where the search for `key` will start, and where a long one goes on."""
    first = home(mask, table, key)
    return read(table.slots, first)[0] | read(table.slots, first + LONG_SEARCH)[0]


@kernel(static=1)
def _insert(mask: Mask, table: Table, entries: UInt32[Array, "batch words"], count: Word) -> Table:
    def insert(i: Array, table: Table) -> Table:
        entry = read(entries, i)
        slot, _ = find(mask, table, entry)
        return table._replace(slots=write(table.slots, slot, entry))

    return lax.fori_loop(jnp.uint32(0), count, insert, table)
