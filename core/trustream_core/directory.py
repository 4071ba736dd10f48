"""Users' keys to their rows. Rows are handed out in order of arrival and never reused."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, UInt32
from numpy.typing import NDArray

from trustream_core import table
from trustream_core.allocation import on_cpu, table_of
from trustream_core.blocks import BLOCK, in_blocks
from trustream_core.compiled import after_touching, kernel, read, write
from trustream_core.kinds import Kind

NOBODY = 0
"""The row of every unknown user. It is read, and never learns."""
KEY_WORDS = 3
MASK = (0xFFFFFFFF,) * KEY_WORDS + (0,)
NONZERO = np.array([1, 0, 0], np.uint32)

CREATE_BOTH = (Kind.TRUST, Kind.DISTRUST, Kind.FOLLOW, Kind.SUPPORT, Kind.FORWARD)
USERS_NEEDED = np.array([2 if kind in CREATE_BOTH else kind == Kind.USER for kind in Kind], "u4")


class Directory(NamedTuple):
    slots: table.Slots
    counts: UInt32[Array, " 2"]  # rows handed out, with NOBODY and the retired; and users


class Found(NamedTuple):
    src: NDArray[np.uint32]
    dst: NDArray[np.uint32]
    refused: NDArray[np.bool_]  # it needed a new user, and there are too many


def build(keys: NDArray[np.uint32]) -> Directory:
    """The directory in which `keys` have the rows from 1 upwards."""
    entries = np.column_stack([keys | NONZERO, np.arange(1, len(keys) + 1, dtype=np.uint32)])
    counts = np.array([len(keys) + 1, len(keys)], np.uint32)
    return Directory(table.build(MASK, entries, 0), on_cpu(counts))


def copy(directory: Directory) -> Directory:
    return Directory(table_of(np.asarray(directory.slots)), on_cpu(directory.counts))


def resolve(
    directory: Directory,
    kinds: NDArray[np.uint8],
    src_keys: NDArray[np.uint32],
    dst_keys: NDArray[np.uint32],
    rows: int,
    max_users: int,
) -> tuple[Directory, Found]:
    """Each event's rows, creating and forgetting users in order. Consumes `directory`.

    `rows` is the first of its counts, which the caller has at hand.
    """
    room = 2 * len(kinds)
    if not table.fits(directory.slots, rows + room):
        slots = np.asarray(directory.slots)
        live = slots.compress(slots[:, KEY_WORDS] != NOBODY, axis=0)
        directory = directory._replace(slots=table.build(MASK, live, rows - len(live) + room))
    events = kinds, src_keys, dst_keys
    directory, answers = in_blocks(_resolve, directory, events, max_users)
    src, dst, refused = answers()
    return directory, Found(src, dst, refused.astype(bool))


@kernel()
def _resolve(
    directory: Directory,
    events: UInt32[Array, "block 7"],
    count: UInt32[Array, ""],
    max_users: UInt32[Array, ""],
) -> tuple[Directory, UInt32[Array, "block 3"]]:
    def keys(i: Array) -> tuple[Array, Array]:
        event = read(events, i)
        return event[1 : 1 + KEY_WORDS] | NONZERO, event[1 + KEY_WORDS :] | NONZERO

    def enter(
        directory: Directory, key: Array, create: Array, forget: Array
    ) -> tuple[Directory, Array]:
        slot, entry = table.find(MASK, directory.slots, key)
        rows, users = directory.counts
        row = jnp.where(create, rows, entry[KEY_WORDS])
        # A forgotten user's key stays, because searches for other keys may pass through it.
        kept = jnp.append(jnp.where(create, key, entry[:KEY_WORDS]), jnp.where(forget, NOBODY, row))
        counts = jnp.stack([rows + create, users + create - (forget & (row != NOBODY))])
        return Directory(write(directory.slots, slot, kept), counts), row

    def step(i: Array, carry: tuple[Directory, Array]) -> tuple[Directory, Array]:
        directory, output = carry
        kind = read(events, i)[0]
        needed = read(jnp.asarray(USERS_NEEDED), kind)
        src_key, dst_key = keys(i)
        new_src = (needed > 0) & (table.find(MASK, directory.slots, src_key)[1][-1] == NOBODY)
        new_dst = (needed > 1) & (table.find(MASK, directory.slots, dst_key)[1][-1] == NOBODY)
        refused = (new_src | new_dst) & (directory.counts[1] + new_src + new_dst > max_users)
        directory, src = enter(directory, src_key, new_src & ~refused, kind == Kind.FORGET)
        directory, dst = enter(directory, dst_key, new_dst & ~refused, jnp.bool_(False))
        return directory, write(output, i, jnp.stack([src, dst, refused.astype(jnp.uint32)]))

    def touch(i: Array) -> Array:
        src_key, dst_key = keys(i)
        slots = directory.slots
        return table.touch(MASK, slots, src_key) | table.touch(MASK, slots, dst_key)

    start = directory, jnp.zeros((BLOCK, 3), jnp.uint32)
    return lax.fori_loop(jnp.uint32(0), after_touching(touch, jnp.uint32(0), count), step, start)
