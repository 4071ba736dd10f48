"""The one compiled loop that takes either sign model through events, one after another.

A sheet of events through the sign model, in one call.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, UInt32
from numpy.typing import NDArray

from trustream_core.graph.kinds import EFFECTS
from trustream_core.graph.links import SIGNS
from trustream_core.graph.resolve import ResolvedEvent
from trustream_core.runtime.allocation import on_cpu, table_of
from trustream_core.runtime.loops import (
    BLOCK,
    MAX_BATCH,
    Word,
    after_touching,
    aligned,
    block_of,
    each,
    in_blocks,
    kernel,
    read,
    scramble,
    select,
    write,
)
from trustream_core.runtime.programs import Program
from trustream_core.signs import packing
from trustream_core.signs.config import SignConfig
from trustream_core.signs.model import Ends, Link, SignModel

ANSWER_WORDS = 5
CACHE_LINE_WORDS = 16
AHEAD = 64
"""Events whose records are fetched together. Those of a whole block would not fit the cache."""


class SignSpec(NamedTuple):
    model: SignModel
    config: SignConfig


class SignState(NamedTuple):
    records: UInt32[Array, "roles words"]  # user i as a source is 2i, and as a target 2i + 1
    shared: packing.Bundle


def build(records: NDArray[np.uint32], shared: packing.Bundle, room: int = 0) -> SignState:
    """The state that holds a copy of these, and has `room` for more records."""
    return SignState(table_of(records, room), on_cpu(shared))


@partial(Program, static=1)
def prior(learner: SignSpec) -> tuple[UInt32[Array, "2 words"], Any]:
    """A new model: the records of row 0 alone, and the shared state."""
    model, config = learner
    nobody = packing.pack(model.new_record(config, jnp.uint32(0)))
    return jnp.stack([nobody, nobody]), model.new_shared(config)


def add_user(
    learner: SignSpec,
    records: UInt32[Array, "roles words"],
    row: UInt32[Array, ""],
    seed: UInt32[Array, ""],
) -> UInt32[Array, "roles words"]:
    """Give a row its starting records."""

    def add(role: Array, records: Array) -> Array:
        record = learner.model.new_record(learner.config, scramble(seed * (1 + 2 * role)))
        return write(records, 2 * row + role, packing.pack(record))

    return lax.fori_loop(jnp.uint32(0), jnp.uint32(2), add, records)


class _Carry(NamedTuple):
    i: UInt32[Array, ""]
    records: UInt32[Array, "roles words"]
    shared: Any
    ends: Ends[packing.Words]
    output: UInt32[Array, "block answer"]


def run(
    learner: SignSpec,
    signs: SignState,
    events: UInt32[Array, "block event"],
    count: UInt32[Array, ""],
) -> tuple[SignState, UInt32[Array, "block answer"]]:
    """Answer each event with all earlier ones learned.

    An event is the rows of its source and its target, and then a `Link` in whole numbers. An
    answer is the sign predicted, a `Decision`, and how many links each of the two has seen.
    """
    model, config = learner
    layout = packing.layout(model, config)

    def places(i: Array) -> Ends[Array]:
        src, dst, *_ = read(events, i)
        return Ends(2 * src, 2 * dst + 1, 2 * src + 1, 2 * dst)

    def fetch(records: Array, i: Array) -> Ends[packing.Words]:
        return Ends(*(read(records, place) for place in places(i)))

    def step(carry: _Carry) -> _Carry:
        i, records, shared, words, output = carry
        *_, sign, reverse, time = read(events, i)
        link = Link(_as_float(sign), _as_float(reverse), time)
        ends = Ends(*(packing.unpack(layout, record) for record in words))
        shared, source, target, decision = _traced_once(model.step)(config, shared, ends, link)
        for place, old, new in zip(places(i)[:2], words[:2], (source, target), strict=True):
            records = write(records, place, jnp.where(sign != 0, packing.pack(new), old))
        predicted = jnp.where(decision.p_trust > decision.threshold, jnp.int32(1), jnp.int32(-1))
        answer = packing.pack((predicted, decision, ends.source.seen, ends.target.seen))
        # Were the records read at the top of the step, XLA would copy the table to write them.
        return _Carry(i + 1, records, shared, fetch(records, i + 1), write(output, i, answer))

    def period(carry: _Carry) -> _Carry:
        end = after_touching(
            partial(touch, carry.records), carry.i, jnp.minimum(carry.i + AHEAD, count)
        )
        carry = lax.while_loop(lambda c: (c.i < end) & ~model.is_due(c.shared), step, carry)
        # It runs once or not at all. Unlike a conditional, a loop updates its state in place.
        shared = lax.while_loop(
            model.is_due, partial(_traced_once(model.review), config), carry.shared
        )
        return carry._replace(shared=shared)

    def touch(records: Array, i: Array) -> Array:
        last = records.shape[1] - 1
        touched = jnp.uint32(0)
        for place in places(i)[: 4 if model.READS_BOTH_ROLES else 2]:
            for word in {*range(0, last, CACHE_LINE_WORDS), last}:
                touched |= read(records, place)[word]
        return touched

    zero = jnp.uint32(0)
    shared = packing.unbundle(jax.eval_shape(partial(model.new_shared, config)), signs.shared)
    first = _Carry(
        zero,
        signs.records,
        shared,
        fetch(signs.records, zero),
        jnp.zeros((BLOCK, ANSWER_WORDS), jnp.uint32),
    )
    last = lax.while_loop(lambda c: c.i < count, period, first)
    return SignState(last.records, packing.bundle(last.shared)), last.output


def _traced_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """The loop is traced again for each size of table, which a model's functions never see."""
    return jax.jit(function, static_argnums=0, inline=True)


def _as_float(sign: UInt32[Array, ""]) -> Array:
    return sign.astype(jnp.int32).astype(jnp.float32)


TAUGHT = np.array([effect.sign for effect in EFFECTS], np.int8)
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


class ResolvedBuffer(NamedTuple):
    lines: UInt32[Any, "events line"]
    size: UInt32[Any, ""]

    @classmethod
    def blank(cls) -> Self:
        return cls(aligned(MAX_BATCH, len(ResolvedEvent._fields)), aligned())

    def line(self, i: Word) -> ResolvedEvent:
        return ResolvedEvent(*read(self.lines, i))


@kernel(static=1)
def predict_and_update(
    learner: SignSpec, state: tuple[SignState, Answers], sheet: ResolvedBuffer
) -> tuple[SignState, Answers]:
    """There must be room for the records of the sheet's new users."""
    return in_blocks(partial(_learn_block, learner, sheet.lines), *state, sheet.size)


def _learn_block(
    learner: SignSpec, lines: Array, signs: SignState, start: Word, count: Word
) -> tuple[SignState, UInt32[Array, "block answer"]]:
    sheet = ResolvedBuffer(block_of(lines, start), count)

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
    signs, answers = run(learner, signs, *select(lesson, is_answered, sheet.size, BLOCK))
    return signs, each(answer, jnp.uint32(0), sheet.size, BLOCK)[1]


def _welcome(learner: SignSpec, records: Array, sheet: ResolvedBuffer) -> Array:
    """Give the new users their starting records."""

    def user(end: Word) -> Array:
        line = sheet.line(end // 2)
        src, dst = (line.src, line.src_seed, line.new_src), (line.dst, line.dst_seed, line.new_dst)
        return jnp.where(end % 2, jnp.stack(dst), jnp.stack(src))

    def add(i: Word, records: Array) -> Array:
        return add_user(learner, records, *read(new, i))

    new, count = select(lambda i: user(i)[:2], lambda i: user(i)[2] != 0, 2 * sheet.size, 2 * BLOCK)
    return lax.fori_loop(jnp.uint32(0), count, add, records)


def _sign(relations: Word) -> Array:
    return read(jnp.asarray(SIGNS), relations)
