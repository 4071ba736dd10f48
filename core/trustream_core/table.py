"""An open-addressing hash table that compiled loops can read and write.

An entry is a few 32-bit words. A mask says which of their bits are the key, and the rest are the
value. A slot whose first word is zero is free, so no key may start with zero.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, UInt32
from numpy.typing import NDArray

from trustream_core.allocation import table_of
from trustream_core.blocks import blocks
from trustream_core.compiled import kernel, read, scramble, write

Slots = UInt32[Array, "slots words"]
Entry = UInt32[Array, " words"]
Mask = tuple[int, ...]

MAX_LOAD = 0.7
SMALLEST = 1 << 18
QUICK_GROWTH_SLOTS = 1 << 20
"""Each new size means a compilation, so up to here a table grows fourfold."""


def build(mask: Mask, entries: NDArray[np.uint32], room: int) -> Slots:
    """A table of `entries`, whose keys differ, that can take `room` more."""
    size = SMALLEST
    while MAX_LOAD * size < len(entries) + room:
        size *= 4 if size < QUICK_GROWTH_SLOTS else 2
    slots = table_of(np.broadcast_to(np.uint32(0), (size, len(mask))))
    for block, count in blocks([entries]) if len(entries) else ():
        slots = _insert(mask, slots, block, count)
    return slots


def fits(slots: Slots, entries: int) -> bool:
    return entries <= MAX_LOAD * len(slots)


def home(mask: Mask, slots: Slots, key: Entry) -> UInt32[Array, ""]:
    """The first slot to try. It rises with the hash, so a table is copied in one sweep."""
    first, second = key[0] & jnp.uint32(mask[0]), key[1] & jnp.uint32(mask[1])
    return scramble(scramble(first) + second) >> (33 - len(slots).bit_length())


def find(mask: Mask, slots: Slots, key: Entry) -> tuple[UInt32[Array, ""], Entry]:
    """The slot that holds `key`, or the free one where it belongs, and what is in it."""

    def taken_by_another(probe: tuple[Array, Entry]) -> Array:
        _, entry = probe
        difference = jnp.uint32(0)
        for word, bits in enumerate(mask):
            difference |= (entry[word] ^ key[word]) & jnp.uint32(bits)
        return (entry[0] != 0) & (difference != 0)

    def onwards(probe: tuple[Array, Entry]) -> tuple[Array, Entry]:
        slot = (probe[0] + 1) & jnp.uint32(len(slots) - 1)
        return slot, read(slots, slot)

    first = home(mask, slots, key)
    return lax.while_loop(taken_by_another, onwards, (first, read(slots, first)))


def touch(mask: Mask, slots: Slots, key: Entry) -> UInt32[Array, ""]:
    """A word from where the search for `key` will start."""
    return read(slots, home(mask, slots, key))[0]


@kernel(static=1)
def _insert(
    mask: Mask, slots: Slots, entries: UInt32[Array, "block words"], count: UInt32[Array, ""]
) -> Slots:
    def insert(i: Array, slots: Slots) -> Slots:
        entry = read(entries, i)
        slot, _ = find(mask, slots, entry)
        return write(slots, slot, entry)

    return lax.fori_loop(jnp.uint32(0), count, insert, slots)
