"""What stands between each pair of users, in eight bytes a pair.

An entry is two words, one for each user, the lower row first. Each word holds the user's row, and
below it the `Relation` bits from that user to the other. So one probe finds both directions.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, UInt32
from numpy.typing import NDArray

from trustream_core import table
from trustream_core.blocks import BLOCK
from trustream_core.compiled import after_touching, kernel, read, write
from trustream_core.directory import NOBODY
from trustream_core.kinds import Kind, Relation
from trustream_core.table import Contents, Table

RELATION_BITS = len(Relation)
RELATIONS = (1 << RELATION_BITS) - 1
MASK = (0xFFFFFFFF ^ RELATIONS,) * 2
PIECE = 1 << 14
"""Entries whose temporary arrays stay in the cache."""

SIGN = Relation.TRUST | Relation.DISTRUST
CLEARS_AND_SETS = {
    Kind.TRUST: (SIGN, Relation.TRUST),
    Kind.DISTRUST: (SIGN, Relation.DISTRUST),
    Kind.RETRACT: (SIGN, 0),
    Kind.FOLLOW: (0, Relation.FOLLOW),
    Kind.UNFOLLOW: (Relation.FOLLOW, 0),
    Kind.SUPPORT: (0, Relation.SUPPORT),
    Kind.FORWARD: (0, Relation.FORWARD),
}
TRANSITIONS = np.array([CLEARS_AND_SETS.get(kind, (0, 0)) for kind in Kind], np.uint32)
SIGNS = np.array(
    [bool(bits & Relation.TRUST) - bool(bits & Relation.DISTRUST) for bits in range(RELATIONS + 1)],
    np.int8,
)
"""The sign that each set of relations holds."""


class Before(NamedTuple):
    """What stood between each event's users just before it."""

    forward: NDArray[np.uint32]
    backward: NDArray[np.uint32]
    refused: NDArray[np.bool_]  # it needed a new pair, and there are too many

    @classmethod
    def nothing(cls, events: int) -> "Before":
        return cls(np.zeros(events, np.uint32), np.zeros(events, np.uint32), np.zeros(events, bool))


def build(rows: NDArray[np.uint32], relations: NDArray[np.uint8], pairs: int) -> Table:
    """The table that `export` describes. Its `live` counts the `pairs` with a relation."""
    entries = (rows << RELATION_BITS | relations).astype(np.uint32)
    return table.build(MASK, entries, len(entries), pairs)


def export(links: Table) -> tuple[NDArray[np.uint32], NDArray[np.uint8]]:
    """[pairs, 2] rows, sorted, and the relations from each of the two to the other."""
    rows = _standing(links)
    relations, packed = np.empty(rows.shape, np.uint8), rows.view(np.uint64)[:, 0]
    pieces = [slice(start, start + PIECE) for start in range(0, len(rows), PIECE)]
    # Each entry becomes one number, of both rows and then both relations, and is sorted in place.
    for piece in pieces:
        low, high = rows[piece].T.astype(np.uint64, order="C")
        pair = low >> RELATION_BITS << 32 | high & MASK[1]
        packed[piece] = (pair | low & RELATIONS) << RELATION_BITS | high & RELATIONS
    packed.sort()
    for piece in pieces:
        pair = packed[piece] >> RELATION_BITS
        relations[piece, 0], relations[piece, 1] = pair & RELATIONS, packed[piece] & RELATIONS
        rows[piece, 0], rows[piece, 1] = pair >> 32, pair.astype(np.uint32) >> RELATION_BITS
    return rows, relations


def apply(
    links: Table,
    kinds: NDArray[np.uint8],
    src: NDArray[np.uint32],
    dst: NDArray[np.uint32],
    max_pairs: int,
) -> tuple[Table, Before]:
    """Apply events in order. Those with an unknown user change nothing. Consumes `links`."""
    if not links.fits(len(kinds)):
        entries = _standing(links)
        # Without the spare room, steady churn near the limit would rebuild for every batch.
        room = len(kinds) + len(entries) // 8
        links = table.build(MASK, entries, len(entries), links.live, room)
    links, (forward, backward, refused) = table.update(_apply, links, (kinds, src, dst), max_pairs)
    return links, Before(forward, backward, refused.astype(bool))


def _standing(links: Table) -> NDArray[np.uint32]:
    slots = links.slots()
    return slots.compress(slots.view(np.uint64)[:, 0] & (RELATIONS << 32 | RELATIONS), axis=0)


@kernel()
def _apply(
    links: Contents,
    events: UInt32[Array, "block 3"],
    count: UInt32[Array, ""],
    max_pairs: UInt32[Array, ""],
) -> tuple[Contents, UInt32[Array, "block 3"]]:
    def key(i: Array) -> Array:
        _, src, dst = read(events, i)
        return jnp.stack([jnp.minimum(src, dst), jnp.maximum(src, dst)]) << RELATION_BITS

    def step(i: Array, carry: tuple[Contents, Array]) -> tuple[Contents, Array]:
        links, output = carry
        _, used, pairs = links.counts
        kind, src, dst = read(events, i)
        slot, entry = table.find(MASK, links, key(i))
        low, high = entry & RELATIONS
        forward, backward = jnp.where(src < dst, low, high), jnp.where(src < dst, high, low)

        clears, sets = read(jnp.asarray(TRANSITIONS), kind)
        after = jnp.where((src == NOBODY) | (dst == NOBODY), 0, forward & ~clears | sets)
        stood, stands = (forward | backward) != 0, (after | backward) != 0
        refused = stands & ~stood & (pairs >= max_pairs)
        changed = (after != forward) & ~refused

        both = jnp.where(src < dst, jnp.stack([after, backward]), jnp.stack([backward, after]))
        links = links.with_entry(
            slot,
            jnp.where(changed, key(i) | both, entry),
            used + (changed & (entry[0] == 0)),
            pairs + (changed & stands) - (changed & stood),
        )
        return links, write(output, i, jnp.stack([forward, backward, refused.astype(jnp.uint32)]))

    count = after_touching(lambda i: table.touch(MASK, links, key(i)), jnp.uint32(0), count)
    return lax.fori_loop(jnp.uint32(0), count, step, (links, jnp.zeros((BLOCK, 3), jnp.uint32)))
