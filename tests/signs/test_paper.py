"""The paper's model, against its equations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_curve

from tests.support import PRESETS, batch, engine, link
from trustream.demo import Community
from trustream_core.signs import paper
from trustream_core.signs.config import SignConfig
from trustream_core.signs.model import Context, Ends

rows = st.lists(st.floats(-1, 1, width=32), min_size=4, max_size=4).map(jnp.array)


def one_step(config, tally, u, v, sign):
    source, target = (paper.PaperRecord(row, jnp.uint32(0)) for row in (u, v))
    ends = Ends(source, target, None, None)
    forward = paper.predict(config, tally, ends, Context(jnp.float32(0), jnp.uint32(0)))
    return *paper.update(config, tally, ends, forward, jnp.float32(sign)), forward


def rows_of(ours):
    """Row 0 as a source and as a target, then the first user, and so on."""
    return ours.export().arrays["records"]["row"]


@given(rows, rows, st.sampled_from([1, -1]))
def test_a_step_follows_the_gradient_of_the_papers_loss(u, v, sign):
    config = SignConfig(rank=4, radius=100, rate=0.5)
    _, source, target, _ = one_step(config, paper.new_shared(config), u, v, sign)
    du, dv = jax.grad(lambda u, v: jnp.log(1 + jnp.exp(-sign * u @ v)), (0, 1))(u, v)
    np.testing.assert_allclose([source.row, target.row], [u - 0.5 * du, v - 0.5 * dv], atol=1e-6)


def test_the_compiled_loop_equals_plain_numpy():
    links = Community(60).links(6000).to_dicts()
    links[::7] = [each | {"type": "query"} for each in links[::7]]
    ours = engine("paper", signs__radius=1.7)
    ours.apply(batch([link("follow", f"u{n}", f"u{n + 1}") for n in range(59)]))
    start = np.array(rows_of(ours), float).reshape(-1, 2, 8)[1:]
    sources, targets = start[:, 0].copy(), start[:, 1].copy()

    expected, hits, claims = [], 0, 0
    for event in links:
        u, v = sources[int(event["src"][1:])], targets[int(event["dst"][1:])]
        p_trust, threshold = 1 / (1 + np.exp(-u @ v)), hits / max(claims, 1)
        expected.append((p_trust, threshold))
        if event["type"] != "query":
            trusted, predicted = int(event["type"] == "trust"), int(p_trust > threshold)
            hits, claims = hits + trusted * predicted, claims + trusted + predicted
            step = 0.4 * (p_trust - trusted)
            u[:], v[:] = u - step * v, v - step * u
            for row in (u, v):
                row *= min(1, 1.7 / np.linalg.norm(row))

    predictions = ours.apply(batch(links)).predictions
    np.testing.assert_allclose(predictions.select("p_trust", "threshold"), expected, atol=1e-4)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("radius", [0.5, 2.5])
def test_no_row_ever_leaves_the_max_norm_ball(preset, radius):
    ours, longest = engine(preset, signs__radius=radius, signs__rate=5), []
    for event in batch(Community(12).links(150)).iter_slices(1):
        ours.apply(event)
        longest.append(np.linalg.norm(rows_of(ours), axis=1).max())
    assert max(longest) == pytest.approx(radius, rel=1e-5)


def test_the_threshold_converges_to_the_best_one_on_a_stationary_stream():
    random, config = np.random.default_rng(0), SignConfig(rank=1)
    scores = random.normal(-1, 2, 100_000).astype(np.float32)
    p_trust = 1 / (1 + np.exp(-scores))
    trusted = random.random(len(scores)) < p_trust

    def step(tally, event):
        tally, *_, forward = one_step(config, tally, event[0][None], jnp.ones(1), event[1])
        return tally, forward.threshold

    _, thresholds = jax.lax.scan(step, paper.new_shared(config), (scores, 2.0 * trusted - 1))
    # For calibrated scores, the best threshold is half of the best F1.
    precision, recall, _ = precision_recall_curve(trusted, p_trust)
    best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-9)) / 2
    assert abs(thresholds[-1] - best) < 0.003 < abs(thresholds[20] - best)


def test_the_tally_is_halved_before_it_overflows():
    state = engine("paper").export()
    state.arrays.update(
        {"shared.hits": np.uint32(2**29 - 2**26), "shared.claims": np.uint32(2**30 - 9)}
    )
    ours = engine("paper", state)
    thresholds = ours.apply(batch(Community(9).links(99))).predictions["threshold"]
    assert thresholds.to_numpy() == pytest.approx(7 / 16)
    assert ours.export().arrays["shared.claims"] < 2**29 + 200


def test_without_profiles_it_keeps_no_links_and_learns_every_event():
    ours = engine("paper", profiles__enabled=False)
    predictions = ours.apply(batch([link("trust", "a", "b")] * 3)).predictions
    assert (ours.links, predictions["src_seen"].to_list()) == (0, [0, 1, 2])


def test_a_starting_row_depends_on_the_id_alone():
    first, second = engine("paper"), engine("paper")
    first.apply(batch([link("follow", "ann", "bob")]))
    second.apply(batch([link("follow", "bob", "ann")]))
    (ann, bob), (bob_again, _) = (rows_of(each)[2::2] for each in (first, second))
    assert (bob == bob_again).all()
    assert (bob != ann).all()
