"""What stands between each pair of users, in eight bytes a pair.

An entry is two words, one for each user, the lower row first. Each word holds the user's row, and
below it the `Relation` bits from that user to the other. So one probe finds both directions.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool
from numpy.typing import NDArray

from trustream_core.graph import table
from trustream_core.graph.directory import NOBODY
from trustream_core.graph.kinds import EFFECTS, Relation
from trustream_core.graph.table import Table
from trustream_core.runtime.loops import Word, read

RELATION_BITS = len(Relation)
RELATIONS = (1 << RELATION_BITS) - 1
MASK = (0xFFFFFFFF ^ RELATIONS,) * 2
PIECE = 1 << 14
"""Entries whose temporary arrays stay in the cache."""

TRANSITIONS = np.array([(effect.clears, effect.sets) for effect in EFFECTS], np.uint32)
SIGNS = np.array(
    [bool(bits & Relation.TRUST) - bool(bits & Relation.DISTRUST) for bits in range(RELATIONS + 1)],
    np.int8,
)
"""The sign that each set of relations holds."""


class Before(NamedTuple):
    """What stood between an event's users just before it."""

    forward: Word
    backward: Word
    too_many_links: Bool[Array, ""]  # the event needed a new pair, and is refused


def build(
    rows: NDArray[np.uint32], relations: NDArray[np.uint8], pairs: int, cap: int, spare: int
) -> Table:
    """Return the table of what `export` gave. Its `live` counts the `pairs` with a relation."""
    entries = (rows << RELATION_BITS | relations).astype(np.uint32)
    return table.build(MASK, entries, table.Occupancy(0, len(entries), pairs, cap), spare)


def grown(links: Table, spare: int) -> Table:
    entries, counts = _related(links.view()), links.occupancy()
    # Without the extra eighth, steady churn near the limit would rebuild for every batch.
    return table.build(MASK, entries, counts._replace(used=len(entries)), spare + len(entries) // 8)


def export(slots: NDArray[np.uint32]) -> tuple[NDArray[np.uint32], NDArray[np.uint8]]:
    """Return each pair's two rows, sorted, and the relations from each of the two to the other."""
    rows = _related(slots)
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


def step(links: Table, kind: Word, src: Word, dst: Word) -> tuple[Table, Before]:
    """Apply an event, and return what stood before it. With an unknown user, nothing changes."""
    _, used, pairs, cap = links.counts
    slot, entry = table.find(MASK, links, _key(src, dst))
    low, high = entry & RELATIONS
    forward, backward = jnp.where(src < dst, low, high), jnp.where(src < dst, high, low)

    clears, sets = read(jnp.asarray(TRANSITIONS), kind)
    after = jnp.where((src == NOBODY) | (dst == NOBODY), 0, forward & ~clears | sets)
    stood, stands = (forward | backward) != 0, (after | backward) != 0
    refused = stands & ~stood & (pairs >= cap)
    changed = (after != forward) & ~refused

    both = jnp.where(src < dst, jnp.stack([after, backward]), jnp.stack([backward, after]))
    links = links.with_entry(
        slot,
        jnp.where(changed, _key(src, dst) | both, entry),
        used + (changed & (entry[0] == 0)),
        pairs + (changed & stands) - (changed & stood),
    )
    return links, Before(forward, backward, refused)


def touch(links: Table, src: Word, dst: Word) -> Word:
    return table.touch(MASK, links, _key(src, dst))


def _key(src: Array, dst: Array) -> Array:
    return jnp.stack([jnp.minimum(src, dst), jnp.maximum(src, dst)]) << RELATION_BITS


def _related(slots: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Return the entries that have a relation."""
    words, mask = slots.view(np.uint64)[:, 0], RELATIONS << 32 | RELATIONS
    pieces = [words[start : start + PIECE] for start in range(0, len(words), PIECE)]
    kept, end = np.empty(np.count_nonzero(words), np.uint64), 0
    for piece in pieces:
        some = piece.compress(piece & mask != 0)
        kept[end : end + len(some)], end = some, end + len(some)
    return kept[:end].view(np.uint32).reshape(-1, 2)
