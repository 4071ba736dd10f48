"""Users' keys to their rows. Rows are handed out in order of arrival and never reused."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, UInt32
from numpy.typing import NDArray

from trustream_core import table
from trustream_core.blocks import BLOCK
from trustream_core.compiled import after_touching, kernel, read, write
from trustream_core.kinds import Kind
from trustream_core.table import LIVE, Contents, Table

NOBODY = 0
"""The row of every unknown user. It is read, and never learns."""
KEY_WORDS = 3
MASK = (0xFFFFFFFF,) * KEY_WORDS + (0,)
NONZERO = np.array([1, 0, 0], np.uint32)

CREATE_BOTH = (Kind.TRUST, Kind.DISTRUST, Kind.FOLLOW, Kind.SUPPORT, Kind.FORWARD)
USERS_NEEDED = np.array([2 if kind in CREATE_BOTH else kind == Kind.USER for kind in Kind], "u4")


class Found(NamedTuple):
    src: NDArray[np.uint32]
    dst: NDArray[np.uint32]
    refused: NDArray[np.bool_]  # it needed a new user, and there are too many


def build(keys: NDArray[np.uint32]) -> Table:
    """The directory in which `keys` have the rows from 1 upwards.

    Its `used` counts the rows handed out, with NOBODY and the retired, and its `live` the users.
    """
    entries = np.column_stack([keys | NONZERO, np.arange(1, len(keys) + 1, dtype=np.uint32)])
    return table.build(MASK, entries, len(keys) + 1, len(keys))


def resolve(
    directory: Table,
    kinds: NDArray[np.uint8],
    src_keys: NDArray[np.uint32],
    dst_keys: NDArray[np.uint32],
    max_users: int,
) -> tuple[Table, Found]:
    """Each event's rows, creating and forgetting users in order. Consumes `directory`."""
    if not directory.fits(room := 2 * len(kinds)):
        slots = directory.slots()
        entries = slots.compress(slots[:, KEY_WORDS] != NOBODY, axis=0)
        directory = table.build(MASK, entries, directory.used, directory.live, room)
    events = kinds, src_keys, dst_keys
    directory, (src, dst, refused) = table.update(_resolve, directory, events, max_users)
    return directory, Found(src, dst, refused.astype(bool))


@kernel()
def _resolve(
    directory: Contents,
    events: UInt32[Array, "block 7"],
    count: UInt32[Array, ""],
    max_users: UInt32[Array, ""],
) -> tuple[Contents, UInt32[Array, "block 3"]]:
    def keys(i: Array) -> tuple[Array, Array]:
        event = read(events, i)
        return event[1 : 1 + KEY_WORDS] | NONZERO, event[1 + KEY_WORDS :] | NONZERO

    def enter(
        directory: Contents, key: Array, create: Array, forget: Array
    ) -> tuple[Contents, Array]:
        slot, entry = table.find(MASK, directory, key)
        _, rows, users = directory.counts
        row = jnp.where(create, rows, entry[KEY_WORDS])
        # A forgotten user's key stays, because searches for other keys may pass through it.
        kept = jnp.append(jnp.where(create, key, entry[:KEY_WORDS]), jnp.where(forget, NOBODY, row))
        users = users + create - (forget & (row != NOBODY))
        return directory.with_entry(slot, kept, rows + create, users), row

    def step(i: Array, carry: tuple[Contents, Array]) -> tuple[Contents, Array]:
        directory, output = carry
        kind = read(events, i)[0]
        needed = read(jnp.asarray(USERS_NEEDED), kind)
        src_key, dst_key = keys(i)
        new_src = (needed > 0) & (table.find(MASK, directory, src_key)[1][-1] == NOBODY)
        new_dst = (needed > 1) & (table.find(MASK, directory, dst_key)[1][-1] == NOBODY)
        refused = (new_src | new_dst) & (directory.counts[LIVE] + new_src + new_dst > max_users)
        directory, src = enter(directory, src_key, new_src & ~refused, kind == Kind.FORGET)
        directory, dst = enter(directory, dst_key, new_dst & ~refused, jnp.bool_(False))
        return directory, write(output, i, jnp.stack([src, dst, refused.astype(jnp.uint32)]))

    def touch(i: Array) -> Array:
        src_key, dst_key = keys(i)
        return table.touch(MASK, directory, src_key) | table.touch(MASK, directory, dst_key)

    start = directory, jnp.zeros((BLOCK, 3), jnp.uint32)
    return lax.fori_loop(jnp.uint32(0), after_touching(touch, jnp.uint32(0), count), step, start)
