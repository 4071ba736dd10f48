"""Maps users' keys to rows, which are handed out in order of arrival until the next rebuild."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, UInt32
from numpy.typing import NDArray

from trustream_core.graph import table
from trustream_core.graph.hashing import KEY_WORDS
from trustream_core.graph.kinds import EFFECTS, Kind
from trustream_core.graph.table import Table
from trustream_core.runtime.loops import Word, read

NOBODY = 0
"""The row of every unknown user. It is read, and never learns."""
MASK = (0xFFFFFFFF,) * KEY_WORDS + (0,)
USERS_NEEDED = np.array([e.creates_users * (1 + e.is_link) for e in EFFECTS], np.uint32)

Key = UInt32[Array, " key"]


class Found(NamedTuple):
    src: Word
    dst: Word
    new_src: Bool[Array, ""]
    new_dst: Bool[Array, ""]
    too_many_users: Bool[Array, ""]  # the event needed a new one, and is refused


def build(keys: NDArray[np.uint32], cap: int, spare: int) -> Table:
    """Return the directory in which `keys` have the rows from 1 upwards.

    Its `used` counts the rows handed out, with NOBODY and the retired, and its `live` the users.
    """
    entries = np.column_stack([keys, np.arange(1, len(keys) + 1, dtype=np.uint32)])
    return table.build(MASK, entries, table.Occupancy(0, len(keys) + 1, len(keys), cap), spare)


def grown(directory: Table, spare: int) -> Table:
    slots, counts = directory.view(), directory.occupancy()
    return table.build(MASK, slots.compress(slots[:, KEY_WORDS] != NOBODY, axis=0), counts, spare)


def step(directory: Table, kind: Word, src: Key, dst: Key) -> tuple[Table, Found]:
    """Create or forget an event's users, and return their rows. A forget gets the old row."""
    needed, counts = read(jnp.asarray(USERS_NEEDED), kind), table.Occupancy(*directory.counts)
    new_src = (needed > 0) & (table.find(MASK, directory, src)[1][-1] == NOBODY)
    new_dst = (needed > 1) & (table.find(MASK, directory, dst)[1][-1] == NOBODY)
    refused = (new_src | new_dst) & (counts.live + new_src + new_dst > counts.cap)
    new_src, new_dst = new_src & ~refused, new_dst & ~refused
    directory, src_row = _enter(directory, src, new_src, kind == Kind.FORGET)
    directory, dst_row = _enter(directory, dst, new_dst, jnp.bool_(False))
    return directory, Found(src_row, dst_row, new_src, new_dst, refused)


def touch(directory: Table, key: Key) -> Word:
    return table.touch(MASK, directory, key)


def _enter(directory: Table, key: Key, create: Array, forget: Array) -> tuple[Table, Array]:
    slot, entry = table.find(MASK, directory, key)
    _, rows, users, _ = directory.counts
    row = jnp.where(create, rows, entry[KEY_WORDS])
    # A forgotten user's key stays, because searches for other keys may pass through it.
    kept = jnp.append(jnp.where(create, key, entry[:KEY_WORDS]), jnp.where(forget, NOBODY, row))
    users = users + create - (forget & (row != NOBODY))
    return directory.with_entry(slot, kept, rows + create, users), row
