"""The default sign model: max-norm factors as in `paper`, with biases, history and a learned head.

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
from trustream_core.signs.model import Context, Ends, Sign

Tree = TypeVar("Tree")

LEARNS_REPEATS = False
READS_BOTH_ROLES = True

START_NORM, START_SPREAD = 1.0, 0.5
START_BIAS = 1.0
# AdaGrad, but with an accumulator that decays, so that even a hub's steps never shrink to nothing.
ACCUMULATOR_FLOOR, ACCUMULATOR_DECAY = 0.3, 0.97
GAIN = 1.5
"""Adaptive steps soon shrink, so they start this much above `config.rate`."""


class DefaultRecord(NamedTuple):
    row: Float[Array, " rank"]
    bias: Float[Array, ""]
    accumulator: Float[Array, ""]  # of recent squared gradients
    history: History
    streak: muting.Streak
    tag: UInt32[Array, ""]  # tells targets apart; too short to identify one who was forgotten
    seen: UInt32[Array, ""]


class Shared(NamedTuple):
    bias: Float[Array, ""]
    now: Moment
    head: head.Head
    tracker: threshold.Tracker


class DefaultPrediction(NamedTuple):
    p_trust: Float[Array, ""]
    threshold: Float[Array, ""]
    score: Float[Array, ""]
    x: Float[Array, " features"]
    is_balanced: Bool[Array, ""]  # the source is not lopsided, as `muting` defines it
    now: Moment


def predict(
    config: SignConfig, shared: Shared, ends: Ends[DefaultRecord], context: Context
) -> DefaultPrediction:
    """Return p_trust = sigmoid(score + head(x)), where score = b + b_source + b_target + u.v."""
    source, target = ends.source, ends.target
    # An event without a time, such as a look-up, takes place just after the last one.
    now = shared.now._replace(time=jnp.where(context.time > 0, context.time, shared.now.time))
    # A starting row's noise only breaks the symmetry of learning. A newcomer gets the prior.
    common = new_record(config, jnp.uint32(0)).row
    u, v = (jnp.where(end.seen > 0, end.row, common) for end in (source, target))
    score = shared.bias + source.bias + target.bias + jnp.sum(u * v)
    x = _vector(features(ends, score, context.reverse, now))
    # The head never trains on a lopsided source, so it does not correct the score of one.
    is_balanced = ~muting.is_lopsided(source.history.counts, shared.tracker.odds)
    p_trust = jax.nn.sigmoid(score + is_balanced * head.correction(shared.head.weights, x))
    return DefaultPrediction(p_trust, shared.tracker.threshold, score, x, is_balanced, now)


def update(
    config: SignConfig,
    shared: Shared,
    ends: Ends[DefaultRecord],
    prediction: DefaultPrediction,
    sign: Sign,
) -> tuple[Shared, DefaultRecord, DefaultRecord]:
    """Learn a link.

    A muted link changes the source's record, the target's `seen`, and the odds a little.
    """
    source, target, trusted = ends.source, ends.target, sign > 0
    gradient = factors.gradient(prediction.score, sign)
    errors = -gradient, trusted - prediction.p_trust

    def learn(own: DefaultRecord, peer: DefaultRecord, other_role: DefaultRecord) -> DefaultRecord:
        accumulator = ACCUMULATOR_DECAY * own.accumulator + gradient * gradient
        step = GAIN * config.rate * gradient * lax.rsqrt(accumulator + ACCUMULATOR_FLOOR)
        activity = jnp.log(peer.history.counts[0] + peer.history.counts[1] + 1) / 3
        traits = jnp.stack([peer.bias, other_role.bias, activity])
        return own._replace(
            row=factors.descend(own.row, peer.row, step, config.radius),
            bias=own.bias - step,
            accumulator=accumulator,
            history=history.add(own.history, sign, errors, traits, prediction.now),
        )

    streak = muting.extend(source.streak, target.tag)
    is_counted = (sign != 0) & (streak.length <= muting.STREAK)
    is_unmuted = is_counted & prediction.is_balanced
    weight = is_counted * muting.weight(source.history.counts, prediction.is_balanced)
    # About how many links were not muted. The count stops near `head.WARM_UP`.
    links = (shared.head.trained + shared.head.untrained).astype(jnp.float32)
    tracker = threshold.add_to_odds(shared.tracker, trusted, weight, links)
    new_source = learn(source, target, ends.target_as_source)._replace(streak=streak)
    new_target = _where(is_unmuted, learn(target, source, ends.source_as_target), target)
    # Quick at first, or the first users' biases would take up a wrong prior for good.
    bias_rate = jnp.maximum(0.005, 8 / (links + 32))
    shared = Shared(
        shared.bias - bias_rate * gradient * is_unmuted,
        _where(is_unmuted, Moment(prediction.now.time, prediction.now.tick + 1), shared.now),
        head.add_example(shared.head, prediction.x, prediction.score, sign, is_unmuted),
        threshold.add_to_histogram(tracker, prediction.p_trust, trusted, is_unmuted),
    )
    new_source = new_source._replace(seen=source.seen + 1)
    return shared, new_source, new_target._replace(seen=target.seen + 1)


def features(
    ends: Ends[DefaultRecord], score: Float[Array, ""], reverse: Sign, now: Moment
) -> dict[str, list[Array]]:
    """Return the head's inputs, by group, scaled to about one."""
    both = ends.source.history, ends.target.history
    others = ends.source_as_target, ends.target_as_source
    return {
        "constant": [jnp.float32(1)],
        "score": [score / 3, ends.source.bias, ends.target.bias],
        "reverse": [(reverse > 0).astype(jnp.float32), (reverse < 0).astype(jnp.float32)],
        "counts": [jnp.log(h.counts + 1) / 2 for h in both]
        + [2 * h.counts[1] / (h.counts[0] + h.counts[1] + 0.5) for h in both],
        "signs": [h.averages[history.MEAN_SIGNS] for h in both]
        + [h.averages[history.LAST_SIGN] * lax.rsqrt(1 + history.ticks_idle(h, now)) for h in both],
        "errors": [3 * h.averages[history.ERRORS] for h in both],
        "peers": [h.peers for h in both],
        "other roles": [jnp.log(r.history.counts + 1) / 2 for r in others]
        + [r.history.averages[history.FAST_MEAN_SIGN] for r in others],
        "times": [jnp.log(history.seconds_idle(r.history, now) + 1) / 8 for r in ends],
    }


def is_due(shared: Shared) -> Bool[Array, ""]:
    return shared.head.untrained >= head.PERIOD


def periodic_update(config: SignConfig, shared: Shared) -> Shared:
    """Train the head on the latest links, and move the threshold."""
    tracker = threshold.move(config, shared.tracker, head.PERIOD)
    return shared._replace(head=head.train(shared.head), tracker=tracker)


def new_record(config: SignConfig, seed: UInt32[Array, ""]) -> DefaultRecord:
    row = factors.new_row(config.rank, config.radius, START_NORM, START_SPREAD, seed)
    zero, none = jnp.float32(0), jnp.uint32(0)
    streak = muting.Streak(none, none)
    return DefaultRecord(row, zero, zero, history.empty(), streak, seed & 0xFF, none)


def new_shared(config: SignConfig) -> Shared:
    zero, nobody = jnp.float32(0), new_record(config, jnp.uint32(0))
    now = nobody.history.last
    x = _vector(features(Ends(nobody, nobody, nobody, nobody), zero, zero, now))
    return Shared(jnp.float32(START_BIAS), now, head.new(len(x)), threshold.new(config))


def _vector(groups: dict[str, list[Array]]) -> Float[Array, " features"]:
    return jnp.concatenate([part.ravel() for group in groups.values() for part in group])


def _where(condition: Bool[Array, ""], chosen: Tree, otherwise: Tree) -> Tree:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)
