"""The second kernel: it takes either sign model through resolved events, one after another."""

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
from trustream_core.signs.model import Context, Ends, SignModel

CACHE_LINE_WORDS = 16
AHEAD = 64
"""Events whose records are fetched together. Those of a whole block would not fit the cache."""
SIGN_OF_KIND = np.array([effect.sign for effect in EFFECTS], np.int8)

ANSWER_FIELDS = {
    "standing": np.int32,  # the sign that stood before the event
    "predicted": np.int32,  # a sign, or 0 where the event gets no answer
    "p_trust": np.float32,
    "threshold": np.float32,
    "src_seen": np.uint32,
    "dst_seen": np.uint32,
}
ANSWER = np.dtype(list(ANSWER_FIELDS.items()))
Answers = UInt32[Array, "events answer"]
Records = UInt32[Array, "roles words"]


class SignSpec(NamedTuple):
    model: SignModel
    config: SignConfig


class SignState(NamedTuple):
    records: Records  # user i as a source is 2i, and as a target 2i + 1
    shared: packing.Bundle


class ResolvedBuffer(NamedTuple):
    events: UInt32[Any, "events fields"]
    size: UInt32[Any, ""]

    @classmethod
    def blank(cls) -> Self:
        return cls(aligned(MAX_BATCH, len(ResolvedEvent._fields)), aligned())

    def event(self, i: Word) -> ResolvedEvent:
        return ResolvedEvent(*read(self.events, i))


class SignEvent(NamedTuple):
    """An event that gets an answer. Its three signs are in two's complement."""

    src: Word
    dst: Word
    sign: Word  # 0 where there is nothing to learn
    standing: Word
    reverse: Word
    time: Word


class _Carry(NamedTuple):
    i: Word
    records: Records
    shared: Any
    ends: Ends[packing.Words]
    answers: Answers


@partial(Program, static=1)
def prior(spec: SignSpec) -> tuple[Any, Any]:
    """Return the record of an unknown user, and the shared state of a new model."""
    return spec.model.new_record(spec.config, jnp.uint32(0)), spec.model.new_shared(spec.config)


def build(records: NDArray[np.uint32], shared: packing.Bundle, spare: int = 0) -> SignState:
    """Return a state that holds a copy of these, and can take `spare` more records."""
    return SignState(table_of(records, spare), on_cpu(shared))


@kernel(static=1)
def predict_and_update(
    spec: SignSpec, state: tuple[SignState, Answers], buffer: ResolvedBuffer
) -> tuple[SignState, Answers]:
    """Write an `ANSWER` for each event. The state must be large enough for the new users."""
    return in_blocks(partial(_run_block, spec, buffer.events), *state, buffer.size)


def _run_block(
    spec: SignSpec, events: Array, signs: SignState, start: Word, count: Word
) -> tuple[SignState, Answers]:
    """Add the new users, `run` the events that get an answer, and put each answer in its place."""
    block = ResolvedBuffer(block_of(events, start), count)

    def is_answered(i: Word) -> Bool[Array, ""]:
        return block.event(i).is_answered != 0

    def sign_event(i: Word) -> Array:
        event = block.event(i)
        sign = read(jnp.asarray(SIGN_OF_KIND), event.kind)
        standing, reverse = (read(jnp.asarray(SIGNS), r) for r in (event.forward, event.backward))
        if not spec.model.LEARNS_REPEATS:
            sign = jnp.where(sign == standing, 0, sign)
        fields = SignEvent(event.src, event.dst, sign, standing, reverse, event.time)
        return jnp.stack(fields, dtype=jnp.uint32)

    def answer(answered: Word, i: Word) -> tuple[Word, Array]:
        return answered + is_answered(i), jnp.where(is_answered(i), read(answers, answered), 0)

    signs = signs._replace(records=_add_users(spec, signs.records, block))
    signs, answers = run(spec, signs, *select(sign_event, is_answered, count, BLOCK))
    return signs, each(answer, jnp.uint32(0), count, BLOCK)[1]


def run(spec: SignSpec, signs: SignState, events: Array, count: Word) -> tuple[SignState, Answers]:
    """Answer each `SignEvent` of a block, with all earlier ones learned."""
    model, config = spec
    zero = jnp.uint32(0)
    record_layout = jax.eval_shape(partial(model.new_record, config), zero)

    def places(i: Word) -> Ends[Word]:
        event = SignEvent(*read(events, i))
        return Ends(2 * event.src, 2 * event.dst + 1, 2 * event.src + 1, 2 * event.dst)

    def fetch(records: Records, i: Word) -> Ends[packing.Words]:
        return Ends(*(read(records, place) for place in places(i)))

    def step(carry: _Carry) -> _Carry:
        i, records, shared, words, answers = carry
        event = SignEvent(*read(events, i))
        ends = Ends(*(packing.unpack(record_layout, record) for record in words))
        (shared, *updated), answer = _step(spec, shared, ends, event)
        for place, old, new in zip(places(i)[:2], words[:2], updated, strict=True):
            records = write(records, place, jnp.where(event.sign != 0, packing.pack(new), old))
        # Were the records read at the top of the step, XLA would copy the table to write them.
        return _Carry(i + 1, records, shared, fetch(records, i + 1), write(answers, i, answer))

    def period(carry: _Carry) -> _Carry:
        ahead = jnp.minimum(carry.i + AHEAD, count)
        end = after_touching(partial(touch, carry.records), carry.i, ahead)
        carry = lax.while_loop(lambda c: (c.i < end) & ~model.is_due(c.shared), step, carry)
        # It runs once or not at all. Unlike a conditional, a loop updates its state in place.
        update = partial(_traced_once(model.periodic_update), config)
        return carry._replace(shared=lax.while_loop(model.is_due, update, carry.shared))

    def touch(records: Records, i: Word) -> Word:
        last, touched = records.shape[1] - 1, jnp.uint32(0)
        for place in places(i)[: 4 if model.READS_BOTH_ROLES else 2]:
            for word in {*range(0, last, CACHE_LINE_WORDS), last}:
                touched |= read(records, place)[word]
        return touched

    shared = packing.unbundle(jax.eval_shape(partial(model.new_shared, config)), signs.shared)
    answers = jnp.zeros((BLOCK, len(ANSWER_FIELDS)), jnp.uint32)
    first = _Carry(zero, signs.records, shared, fetch(signs.records, zero), answers)
    last = lax.while_loop(lambda c: c.i < count, period, first)
    return SignState(last.records, packing.bundle(last.shared)), last.answers


# The loop is traced again for each size of table, which a model's functions never see.
_traced_once = partial(jax.jit, static_argnums=0, inline=True)


@_traced_once
def _step(spec: SignSpec, shared: Any, ends: Ends[Any], event: SignEvent) -> tuple[Any, Array]:
    """Predict, and then learn. Return what the model's `update` does, and the packed answer."""
    sign, reverse = (s.astype(jnp.int32).astype(jnp.float32) for s in (event.sign, event.reverse))
    prediction = spec.model.predict(spec.config, shared, ends, Context(reverse, event.time))
    answer = {
        "standing": event.standing,
        "predicted": jnp.where(prediction.p_trust > prediction.threshold, 1, -1),
        "p_trust": prediction.p_trust,
        "threshold": prediction.threshold,
        "src_seen": ends.source.seen,
        "dst_seen": ends.target.seen,
    }
    words = packing.pack([answer[name].astype(dtype) for name, dtype in ANSWER_FIELDS.items()])
    return spec.model.update(spec.config, shared, ends, prediction, sign), words


def _add_users(spec: SignSpec, records: Records, block: ResolvedBuffer) -> Records:
    """Give the new users of a block their starting records."""

    def user(end: Word) -> Array:
        e = block.event(end // 2)
        src, dst = (e.src, e.src_seed, e.new_src), (e.dst, e.dst_seed, e.new_dst)
        return jnp.where(end % 2, jnp.stack(dst), jnp.stack(src))

    def add(i: Word, records: Records) -> Records:
        (row, seed), role = read(new, i // 2), i % 2
        record = spec.model.new_record(spec.config, scramble(seed * (1 + 2 * role)))
        return write(records, 2 * row + role, packing.pack(record))

    new, count = select(lambda i: user(i)[:2], lambda i: user(i)[2] != 0, 2 * block.size, 2 * BLOCK)
    return lax.fori_loop(jnp.uint32(0), 2 * count, add, records)
