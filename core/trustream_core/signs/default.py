"""The default sign model: the same max-norm factors, with biases, history and a learned head.

    score   = b + b_source + b_target + u.v
    p_trust = sigmoid(score + head(features of both users))

The factors and biases descend the logistic loss of `score` with adaptive steps. The head descends
that of `p_trust`.
"""

from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, UInt32

from trustream_core.signs import factors, head, history, muting, threshold
from trustream_core.signs.config import SignConfig
from trustream_core.signs.history import History, Moment
from trustream_core.signs.model import Decision, Ends, Link

Tree = TypeVar("Tree")

LEARNS_REPEATS = False
READS_BOTH_ROLES = True

START_NORM, START_SPREAD = 1.0, 0.5
START_BIAS = 1.0
# AdaGrad, but with a sum that leaks, so that even a hub's steps never shrink to nothing.
ENERGY_FLOOR, ENERGY_KEPT = 0.3, 0.97
GAIN = 1.5
"""Adaptive steps soon shrink, so they start this much above `config.rate`."""


class DefaultRecord(NamedTuple):
    row: Float[Array, " rank"]
    bias: Float[Array, ""]
    energy: Float[Array, ""]  # recent squared slopes
    history: History
    streak: muting.Streak
    tag: UInt32[Array, ""]  # tells targets apart; too short to identify one who was forgotten
    seen: UInt32[Array, ""]


class Shared(NamedTuple):
    bias: Float[Array, ""]
    now: Moment
    head: head.Head
    tracker: threshold.Tracker


def new_record(config: SignConfig, seed: UInt32[Array, ""]) -> DefaultRecord:
    row = factors.new_row(config.rank, config.radius, START_NORM, START_SPREAD, seed)
    zero, none = jnp.float32(0), jnp.uint32(0)
    return DefaultRecord(
        row, zero, zero, history.empty(), muting.Streak(none, none), seed & 0xFF, none
    )


def new_shared(config: SignConfig) -> Shared:
    zero, nobody = jnp.float32(0), new_record(config, jnp.uint32(0))
    now = nobody.history.last
    groups = features(Ends(nobody, nobody, nobody, nobody), zero, zero, now)
    return Shared(
        jnp.float32(START_BIAS), now, head.new(len(_vector(groups))), threshold.new(config)
    )


def features(
    ends: Ends[DefaultRecord], score: Float[Array, ""], reverse: Float[Array, ""], now: Moment
) -> dict[str, list[Array]]:
    """What the head sees, by group, scaled to about one."""
    both = ends.source.history, ends.target.history
    others = ends.source_as_target, ends.target_as_source
    return {
        "constant": [jnp.float32(1)],
        "score": [score / 3, ends.source.bias, ends.target.bias],
        "reverse": [(reverse > 0).astype(jnp.float32), (reverse < 0).astype(jnp.float32)],
        "counts": [jnp.log(h.counts + 1) / 2 for h in both]
        + [2 * h.counts[1] / (h.counts[0] + h.counts[1] + 0.5) for h in both],
        "signs": [h.averages[1:3] for h in both]
        + [h.averages[0] * lax.rsqrt(1 + history.ticks_idle(h, now)) for h in both],
        "errors": [3 * h.averages[3:] for h in both],
        "peers": [h.peers for h in both],
        "other roles": [jnp.log(r.history.counts + 1) / 2 for r in others]
        + [r.history.averages[1] for r in others],
        "times": [jnp.log(history.seconds_idle(r.history, now) + 1) / 8 for r in ends],
    }


def step(
    config: SignConfig, shared: Shared, ends: Ends[DefaultRecord], link: Link
) -> tuple[Shared, DefaultRecord, DefaultRecord, Decision]:
    source, target = ends.source, ends.target
    # An event without a time, such as a look-up, takes place just after the last one.
    now = shared.now._replace(time=jnp.where(link.time > 0, link.time, shared.now.time))
    # A starting row's noise only breaks the symmetry of learning. A newcomer gets the prior.
    common = new_record(config, jnp.uint32(0)).row
    u, v = (jnp.where(end.seen > 0, end.row, common) for end in (source, target))
    score = shared.bias + source.bias + target.bias + jnp.sum(u * v)
    x = _vector(features(ends, score, link.reverse, now))
    # The head never hears a lopsided source, so it has nothing to say about one.
    is_usual = ~muting.is_lopsided(source.history.counts, shared.tracker.odds)
    p_trust = jax.nn.sigmoid(score + is_usual * head.correction(shared.head.weights, x))
    decision = Decision(p_trust, shared.tracker.threshold)

    slope = factors.slope(score, link.sign)
    errors = -slope, (link.sign > 0) - p_trust

    def learn(
        record: DefaultRecord, peer: DefaultRecord, peer_in_other_role: DefaultRecord
    ) -> DefaultRecord:
        energy = ENERGY_KEPT * record.energy + slope * slope
        size = GAIN * config.rate * slope * lax.rsqrt(energy + ENERGY_FLOOR)
        activity = jnp.log(peer.history.counts[0] + peer.history.counts[1] + 1) / 3
        traits = jnp.stack([peer.bias, peer_in_other_role.bias, activity])
        return record._replace(
            row=factors.descend(record.row, peer.row, size, config.radius),
            bias=record.bias - size,
            energy=energy,
            history=history.add(record.history, link.sign, errors, traits, now),
        )

    streak = muting.extend(source.streak, target.tag)
    is_counted = (link.sign != 0) & ~muting.is_insistent(streak)
    heard = is_counted & is_usual
    weight = is_counted * muting.weight(source.history.counts, is_usual)
    tracker = threshold.count(shared.tracker, link.sign > 0, weight, _links_heard(shared))
    new_source = learn(source, target, ends.target_as_source)._replace(streak=streak)
    new_target = _where(heard, learn(target, source, ends.source_as_target), target)
    shared = Shared(
        shared.bias - _bias_rate(shared) * slope * heard,
        _where(heard, Moment(now.time, now.tick + 1), shared.now),
        head.note(shared.head, x, score, link.sign, heard),
        threshold.note(tracker, p_trust, link.sign > 0, heard),
    )
    return (
        shared,
        new_source._replace(seen=source.seen + 1),
        new_target._replace(seen=target.seen + 1),
        decision,
    )


def is_due(shared: Shared) -> Bool[Array, ""]:
    return shared.head.untrained >= head.PERIOD


def review(config: SignConfig, shared: Shared) -> Shared:
    tracker = threshold.move(config, shared.tracker, head.PERIOD)
    return shared._replace(head=head.train(shared.head), tracker=tracker)


def _bias_rate(shared: Shared) -> Float[Array, ""]:
    """Quick at first, or the first users' biases would take up a wrong prior for good."""
    return jnp.maximum(0.005, 8 / (_links_heard(shared) + 32))


def _links_heard(shared: Shared) -> Float[Array, ""]:
    """The count stops at about `head.YOUTH`."""
    return (shared.head.age + shared.head.untrained).astype(jnp.float32)


def _vector(groups: dict[str, list[Array]]) -> Float[Array, " features"]:
    return jnp.concatenate([part.ravel() for group in groups.values() for part in group])


def _where(condition: Bool[Array, ""], chosen: Tree, otherwise: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)
