"""The first kernel: it finds the rows of each event's users, and updates their link.

Hashing, users and links each take a whole block of events in turn, to fetch their memory together.
"""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt32
from numpy.typing import NDArray

from trustream_core.graph import directory, hashing, links
from trustream_core.graph.ids import Ids
from trustream_core.graph.table import Table
from trustream_core.runtime.loops import (
    BLOCK,
    MAX_BATCH,
    Word,
    after_touching,
    aligned,
    each,
    in_blocks,
    kernel,
    read,
)


class Tables(NamedTuple):
    users: Table
    links: Table


class EventBuffer(NamedTuple):
    """A batch in arrays of a fixed size, so that the kernel is compiled once for any length."""

    events: UInt32[Any, "batch 3"]  # a kind, whether it wants an answer, and epoch seconds or 0
    ids: hashing.IdBuffer  # all the sources, and then all the targets
    size: UInt32[Any, ""]

    @classmethod
    def blank(cls) -> Self:
        return cls(aligned(MAX_BATCH, 3), hashing.IdBuffer.blank(2 * MAX_BATCH), aligned())

    def fill(self, kinds: NDArray[np.uint8], asked: Any, times: NDArray[Any], ids: Ids) -> None:
        events, self.size[()] = self.events[: len(kinds)], len(kinds)
        events[:, 0], events[:, 1] = kinds, asked
        events[:, 2] = np.fmax(np.minimum(np.maximum(times, 1), 2**32 - 1), 0)  # NaN becomes 0
        self.ids.fill(ids)

    def place(self, i: Word, is_target: Word | bool) -> Word:
        return i + is_target * self.size


class ResolvedEvent(NamedTuple):
    """What became of an event, and all that the sign model needs. If refused, it did nothing."""

    src: Word  # a row
    dst: Word
    new_src: Word  # whether the event created the user
    new_dst: Word
    too_many_users: Word
    forward: Word  # the relations that stood from src to dst
    backward: Word
    too_many_links: Word
    is_answered: Word
    kind: Word
    time: Word
    src_seed: Word  # only of a new user
    dst_seed: Word


RESOLVED_EVENT = np.dtype([(name, np.uint32) for name in ResolvedEvent._fields])
Output = UInt32[Any, "batch fields"]


@kernel(static=1)
def resolve_events(
    keeps_links: bool, state: tuple[Tables, Output], secret: hashing.Secret, buffer: EventBuffer
) -> tuple[Tables, Output]:
    """Write a `ResolvedEvent` for each event. The tables must be large enough for them all."""

    def resolve_block(tables: Tables, start: Word, count: Word) -> tuple[Tables, Array]:
        users, found = _resolve_users(tables.users, secret, buffer, start, count)
        pairs, resolved = _update_links(tables.links, keeps_links, buffer, found, start, count)
        return Tables(users, pairs), resolved

    return in_blocks(resolve_block, *state, buffer.size)


def _resolve_users(
    users: Table, secret: hashing.Secret, buffer: EventBuffer, start: Word, count: Word
) -> tuple[Table, Array]:
    def key(_: None, end: Word) -> tuple[None, Array]:
        return None, hashing.key(secret, buffer.ids, buffer.place(start + end // 2, end % 2))

    def touch(i: Word) -> Word:
        src, dst = read(keys, 2 * i), read(keys, 2 * i + 1)
        return directory.touch(users, src) | directory.touch(users, dst)

    def step(users: Table, i: Word) -> tuple[Table, Array]:
        src, dst = read(keys, 2 * i), read(keys, 2 * i + 1)
        users, found = directory.step(users, read(buffer.events, start + i)[0], src, dst)
        return users, jnp.stack(found, dtype=jnp.uint32)

    _, keys = each(key, None, 2 * count, 2 * BLOCK)
    return each(step, users, after_touching(touch, jnp.uint32(0), count), BLOCK)


def _update_links(
    table: Table, keeps_links: bool, buffer: EventBuffer, all_found: Array, start: Word, count: Word
) -> tuple[Table, Array]:
    def step(pairs: Table, i: Word) -> tuple[Table, Array]:
        at, found = start + i, directory.Found(*read(all_found, i))
        kind, asked, time = read(buffer.events, at)
        before = links.Before(*jnp.zeros(3, jnp.uint32))
        if keeps_links:  # an event that was refused a user has an unknown one, and is ignored
            pairs, before = links.step(pairs, kind, found.src, found.dst)
        event = ResolvedEvent(
            **found._asdict(),
            **before._asdict(),
            is_answered=(asked != 0) & (found.too_many_users == 0) & (before.too_many_links == 0),
            kind=kind,
            time=time,
            src_seed=hashing.seed(buffer.ids, buffer.place(at, False), found.new_src != 0),
            dst_seed=hashing.seed(buffer.ids, buffer.place(at, True), found.new_dst != 0),
        )
        return pairs, jnp.stack(event, dtype=jnp.uint32)

    def touch(i: Word) -> Word:
        return links.touch(table, *read(all_found, i)[:2])

    fetched = after_touching(touch, jnp.uint32(0), count) if keeps_links else count
    return each(step, table, fetched, BLOCK)
