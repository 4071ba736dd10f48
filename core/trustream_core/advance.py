"""A block of events through ids, users, links and the sign model, in one call.

Each part takes all the events before the next part begins, so that it can fetch their memory
together.
"""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, UInt8, UInt32

from trustream_core import directory, hashing, links
from trustream_core.blocks import BLOCK, aligned
from trustream_core.compiled import after_touching, each, kernel, read, select
from trustream_core.kinds import Kind
from trustream_core.signs import loop
from trustream_core.table import Counts, Table

TAUGHT = np.array([{Kind.TRUST: 1, Kind.DISTRUST: -1}.get(kind, 0) for kind in Kind], np.int8)
"""The sign that each kind of event teaches."""

FATE = np.dtype(
    [
        ("src", "u4"),  # a row
        ("dst", "u4"),
        ("new", "u4", 2),  # whether the event created each of the two
        ("too_many_users", "u4"),
        ("forward", "u4"),  # the relations that stood from src to dst
        ("backward", "u4"),
        ("too_many_links", "u4"),
        ("predicted", "i4"),  # a sign, or 0 where there is no answer
        ("p_trust", "f4"),
        ("threshold", "f4"),
        ("src_seen", "u4"),
        ("dst_seen", "u4"),
    ]
)
"""What became of an event: a `directory.Found`, a `links.Before`, and the answer."""

Word = UInt32[Array, ""]


class Design(NamedTuple):
    learner: loop.Learner
    keeps_links: bool


class Tables(NamedTuple):
    users: Table
    links: Table
    signs: loop.Signs


class Block(NamedTuple):
    kinds: UInt8[Any, " block"]
    asked: Bool[Any, " block"]  # whether the event wants an answer
    times: UInt32[Any, " block"]  # epoch seconds, or 0 where unknown
    page: hashing.Page  # each event's source, and then its target

    @classmethod
    def blank(cls) -> Self:
        kinds, asked = aligned(BLOCK, dtype=np.uint8), aligned(BLOCK, dtype=bool)
        return cls(kinds, asked, aligned(BLOCK), hashing.Page.blank())


@kernel(static=1)
def advance(
    design: Design, tables: Tables, secret: hashing.Secret, block: Block
) -> tuple[Tables, UInt32[Array, "block fate"]]:
    """Every table must have room for a block. A refused event changes nothing."""
    first_row, count = Counts(*tables.users.counts).used, block.page.size // 2
    users, found = _resolve(tables.users, block, hashing.keys(secret, block.page), count)
    signs = _welcome(design.learner, tables.signs, block.page, found, first_row)
    pairs, before = tables.links, jnp.zeros((BLOCK, len(links.Before._fields)), jnp.uint32)
    if design.keeps_links:
        pairs, before = _relate(pairs, block, found, count)

    def is_answered(i: Word) -> Bool[Array, ""]:
        refused = directory.Found(*read(found, i)).refused | links.Before(*read(before, i)).refused
        return read(block.asked, i) & (refused == 0)

    def lesson(i: Word) -> Array:
        standing, reverse = (read(jnp.asarray(links.SIGNS), bits) for bits in read(before, i)[:2])
        sign = read(jnp.asarray(TAUGHT), read(block.kinds, i))
        if not design.learner.model.LEARNS_REPEATS:
            sign = jnp.where(sign == standing, 0, sign)
        link = jnp.stack([sign, reverse, read(block.times, i)], dtype=jnp.uint32)
        return jnp.append(read(found, i)[:2], link)

    signs, answers = loop.run(design.learner, signs, *select(lesson, is_answered, count, BLOCK))

    def fate(answered: Word, i: Word) -> tuple[Word, Array]:
        answer = jnp.where(is_answered(i), read(answers, answered), 0)
        return answered + is_answered(i), jnp.concatenate([read(found, i), read(before, i), answer])

    return Tables(users, pairs, signs), each(fate, jnp.uint32(0), count, BLOCK)[1]


def _resolve(users: Table, block: Block, keys: Array, count: Word) -> tuple[Table, Array]:
    def step(users: Table, i: Word) -> tuple[Table, Array]:
        src, dst = read(keys, 2 * i), read(keys, 2 * i + 1)
        users, found = directory.step(users, read(block.kinds, i), src, dst)
        return users, jnp.stack(found, dtype=jnp.uint32)

    def touch(i: Word) -> Word:
        return directory.touch(users, read(keys, 2 * i)) | directory.touch(
            users, read(keys, 2 * i + 1)
        )

    return each(step, users, after_touching(touch, jnp.uint32(0), count), BLOCK)


def _welcome(
    learner: loop.Learner, signs: loop.Signs, page: hashing.Page, found: Array, first_row: Word
) -> loop.Signs:
    """Give the new users their starting records."""

    def is_new(i: Word) -> Bool[Array, ""]:
        event = directory.Found(*read(found, i // 2))
        return jnp.where(i % 2, event.new_dst, event.new_src) != 0

    def add(n: Word, records: Array) -> Array:
        return loop.add_user(learner, records, first_row + n, hashing.seed(page, read(places, n)))

    places, count = select(lambda i: i, is_new, page.size, hashing.PAGE)
    return signs._replace(records=lax.fori_loop(jnp.uint32(0), count, add, signs.records))


def _relate(pairs: Table, block: Block, found: Array, count: Word) -> tuple[Table, Array]:
    """An event that was refused a user has an unknown one, and so changes nothing here."""

    def step(pairs: Table, i: Word) -> tuple[Table, Array]:
        pairs, before = links.step(pairs, read(block.kinds, i), *read(found, i)[:2])
        return pairs, jnp.stack(before, dtype=jnp.uint32)

    def touch(i: Word) -> Word:
        return links.touch(pairs, *read(found, i)[:2])

    return each(step, pairs, after_touching(touch, jnp.uint32(0), count), BLOCK)
