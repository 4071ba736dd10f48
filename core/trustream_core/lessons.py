"""A sheet of events through the sign model, in one call."""

from functools import partial
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, UInt32

from trustream_core.blocks import BLOCK, TRAY, Word, aligned, block_of, in_blocks
from trustream_core.compiled import each, kernel, read, select
from trustream_core.intake import Line
from trustream_core.kinds import Kind
from trustream_core.links import SIGNS
from trustream_core.signs import loop

TAUGHT = np.array([{Kind.TRUST: 1, Kind.DISTRUST: -1}.get(kind, 0) for kind in Kind], np.int8)
"""The sign that each kind of event teaches."""

ANSWER = np.dtype(
    [
        ("standing", np.int32),
        ("predicted", np.int32),  # 0 where the event gets no answer
        ("p_trust", np.float32),
        ("threshold", np.float32),
        ("src_seen", np.uint32),
        ("dst_seen", np.uint32),
    ]
)
Answers = UInt32[Array, "tray answer"]


class Sheet(NamedTuple):
    lines: UInt32[Any, "events line"]
    size: UInt32[Any, ""]

    @classmethod
    def blank(cls) -> Self:
        return cls(aligned(TRAY, len(Line._fields)), aligned())

    def line(self, i: Word) -> Line:
        return Line(*read(self.lines, i))


@kernel(static=1)
def learn(
    learner: loop.Learner, state: tuple[loop.Signs, Answers], sheet: Sheet
) -> tuple[loop.Signs, Answers]:
    """There must be room for the records of the sheet's new users."""
    return in_blocks(partial(_learn_block, learner, sheet.lines), *state, sheet.size)


def _learn_block(
    learner: loop.Learner, lines: Array, signs: loop.Signs, start: Word, count: Word
) -> tuple[loop.Signs, UInt32[Array, "block answer"]]:
    sheet = Sheet(block_of(lines, start), count)

    def is_answered(i: Word) -> Bool[Array, ""]:
        return sheet.line(i).is_answered != 0

    def lesson(i: Word) -> Array:
        line = sheet.line(i)
        sign = read(jnp.asarray(TAUGHT), line.kind)
        if not learner.model.LEARNS_REPEATS:
            sign = jnp.where(sign == _sign(line.forward), 0, sign)
        link = sign, _sign(line.backward), line.time
        return jnp.stack([line.src, line.dst, *link], dtype=jnp.uint32)

    def answer(answered: Word, i: Word) -> tuple[Word, Array]:
        standing = _sign(sheet.line(i).forward).astype(jnp.uint32)
        words = jnp.append(standing, read(answers, answered))
        return answered + is_answered(i), jnp.where(is_answered(i), words, 0)

    signs = signs._replace(records=_welcome(learner, signs.records, sheet))
    signs, answers = loop.run(learner, signs, *select(lesson, is_answered, sheet.size, BLOCK))
    return signs, each(answer, jnp.uint32(0), sheet.size, BLOCK)[1]


def _welcome(learner: loop.Learner, records: Array, sheet: Sheet) -> Array:
    """Give the new users their starting records."""

    def user(end: Word) -> Array:
        line = sheet.line(end // 2)
        src, dst = (line.src, line.src_seed, line.new_src), (line.dst, line.dst_seed, line.new_dst)
        return jnp.where(end % 2, jnp.stack(dst), jnp.stack(src))

    def add(i: Word, records: Array) -> Array:
        return loop.add_user(learner, records, *read(new, i))

    new, count = select(lambda i: user(i)[:2], lambda i: user(i)[2] != 0, 2 * sheet.size, 2 * BLOCK)
    return lax.fori_loop(jnp.uint32(0), count, add, records)


def _sign(relations: Word) -> Array:
    return read(jnp.asarray(SIGNS), relations)
