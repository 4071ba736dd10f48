"""The one compiled loop that takes either sign model through events, one after another."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxlib.xla_client import execution_stream_id
from jaxtyping import Array, UInt32
from numpy.typing import NDArray

from trustream_core.allocation import on_cpu, table_of
from trustream_core.blocks import BLOCK, blocks, in_blocks
from trustream_core.compiled import after_touching, kernel, read, scramble, write
from trustream_core.signs import packing
from trustream_core.signs.config import SignConfig
from trustream_core.signs.model import Ends, Link, SignModel

STREAM = 1
"""JAX runs the calls of one stream in turn, and the next batch's ids should not wait for ours."""
CACHE_LINE_WORDS = 16
AHEAD = 64
"""Events whose records are fetched together. Those of a whole block would not fit the cache."""


class Learner(NamedTuple):
    model: SignModel
    config: SignConfig


class Signs(NamedTuple):
    records: UInt32[Array, "roles words"]  # user i as a source is 2i, and as a target 2i + 1
    shared: Any


class Events(NamedTuple):
    """Columns of `Link`s between rows."""

    src: NDArray[np.uint32]
    dst: NDArray[np.uint32]
    sign: NDArray[np.int8]
    reverse: NDArray[np.int8]
    time: NDArray[Any]


class Answers(NamedTuple):
    p_trust: NDArray[np.float32]
    threshold: NDArray[np.float32]
    src_seen: NDArray[np.uint32]
    dst_seen: NDArray[np.uint32]


def build(records: NDArray[np.uint32] | Array, shared: Any, more_users: int = 0) -> Signs:
    """The state that holds a copy of these records, and has room for those of `more_users`."""
    return Signs(table_of(np.asarray(records), 2 * more_users), on_cpu(shared))


@partial(jax.jit, static_argnums=0)
def prior(learner: Learner) -> Signs:
    """What `build` takes for a new model: the records of row 0 alone, and the shared state."""
    model, config = learner
    nobody = packing.pack(model.new_record(config, jnp.uint32(0)))
    return Signs(jnp.stack([nobody, nobody]), model.new_shared(config))


def add_users(learner: Learner, signs: Signs, first: int, seeds: NDArray[np.uint32]) -> Signs:
    """Give the rows from `first` their starting records. Consumes `signs`."""
    if 2 * (first + len(seeds)) > len(signs.records):
        signs = build(np.asarray(signs.records)[: 2 * first], signs.shared, len(seeds))
    records = signs.records
    with execution_stream_id(STREAM):
        for block, count in blocks([np.arange(first, first + len(seeds)), seeds]):
            records = _add_users(learner, records, block, count)
    return Signs(records, signs.shared)


def run(learner: Learner, signs: Signs, events: Events) -> tuple[Signs, Callable[[], Answers]]:
    """Start to answer each event with all earlier ones learned. Consumes `signs`.

    The loop goes on in a thread of JAX's. Any thread may wait for the answers.
    """
    with execution_stream_id(STREAM):
        signs, words = in_blocks(partial(_run, learner), signs, events)

    def answers() -> Answers:
        p_trust, threshold, *seen = words()
        return Answers(p_trust.view(np.float32), threshold.view(np.float32), *seen)

    return signs, answers


@kernel(static=1)
def _add_users(
    learner: Learner,
    records: UInt32[Array, "roles words"],
    users: UInt32[Array, "block 2"],
    count: UInt32[Array, ""],
) -> UInt32[Array, "roles words"]:
    def add(i: Array, records: Array) -> Array:
        (row, seed), role = read(users, i // 2), i % 2
        record = learner.model.new_record(learner.config, scramble(seed * (1 + 2 * role)))
        return write(records, 2 * row + role, packing.pack(record))

    return lax.fori_loop(jnp.uint32(0), 2 * count, add, records)


class _Carry(NamedTuple):
    i: UInt32[Array, ""]
    signs: Signs
    ends: Ends[packing.Words]
    output: UInt32[Array, "block 4"]


@kernel(static=1)
def _run(
    learner: Learner, signs: Signs, events: UInt32[Array, "block 5"], count: UInt32[Array, ""]
) -> tuple[Signs, UInt32[Array, "block 4"]]:
    model, config = learner
    layout = packing.layout(model, config)

    def places(i: Array) -> Ends[Array]:
        src, dst, *_ = read(events, i)
        return Ends(2 * src, 2 * dst + 1, 2 * src + 1, 2 * dst)

    def fetch(records: Array, i: Array) -> Ends[packing.Words]:
        return Ends(*(read(records, place) for place in places(i)))

    def step(carry: _Carry) -> _Carry:
        i, (records, shared), words, output = carry
        *_, sign, reverse, time = read(events, i)
        link = Link(_as_float(sign), _as_float(reverse), time)
        ends = Ends(*(packing.unpack(layout, record) for record in words))
        shared, source, target, decision = _traced_once(model.step)(config, shared, ends, link)
        for place, old, new in zip(places(i)[:2], words[:2], (source, target), strict=True):
            records = write(records, place, jnp.where(sign != 0, packing.pack(new), old))
        answer = packing.pack((decision, ends.source.seen, ends.target.seen))
        # Were the records read at the top of the step, XLA would copy the table to write them.
        return _Carry(
            i + 1, Signs(records, shared), fetch(records, i + 1), write(output, i, answer)
        )

    def period(carry: _Carry) -> _Carry:
        end = after_touching(
            partial(touch, carry.signs.records), carry.i, jnp.minimum(carry.i + AHEAD, count)
        )
        carry = lax.while_loop(lambda c: (c.i < end) & ~model.is_due(c.signs.shared), step, carry)
        records, shared = carry.signs
        # It runs once or not at all. Unlike a conditional, a loop updates its state in place.
        shared = lax.while_loop(model.is_due, partial(_traced_once(model.review), config), shared)
        return carry._replace(signs=Signs(records, shared))

    def touch(records: Array, i: Array) -> Array:
        last = records.shape[1] - 1
        touched = jnp.uint32(0)
        for place in places(i)[: 4 if model.READS_BOTH_ROLES else 2]:
            for word in {*range(0, last, CACHE_LINE_WORDS), last}:
                touched |= read(records, place)[word]
        return touched

    zero = jnp.uint32(0)
    first = _Carry(zero, signs, fetch(signs.records, zero), jnp.zeros((BLOCK, 4), jnp.uint32))
    last = lax.while_loop(lambda c: c.i < count, period, first)
    return last.signs, last.output


def _traced_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """The loop is traced again for each size of table, which a model's functions never see."""
    return jax.jit(function, static_argnums=0, inline=True)


def _as_float(sign: UInt32[Array, ""]) -> Array:
    return sign.astype(jnp.int32).astype(jnp.float32)
