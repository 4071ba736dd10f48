"""The default sign model: its parts, and how it behaves on generated streams."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import polars as pl
import pytest
from sklearn.metrics import f1_score, fbeta_score, roc_auc_score

from tests.support import PRESETS, batch, engine, link
from trustream.demo import Community
from trustream.observe.quality import WindowQuality
from trustream.observe.scores import ScoreCounts, counted
from trustream_core.signs import default, head, packing
from trustream_core.signs.config import SignConfig
from trustream_core.signs.model import Context, Ends


def scores(predictions):
    return ScoreCounts.of(counted(predictions)).scores()


def test_the_heads_gradient_equals_that_of_its_loss():
    normal = partial(np.random.default_rng(0).standard_normal, dtype=np.float32)
    weights = head.Weights(normal((5, head.HIDDEN)), normal(head.HIDDEN), normal(5))
    x, score, sign = normal((64, 5)), normal(64), np.sign(normal(64))

    def loss(weights):
        return jnp.mean(jax.nn.softplus(-sign * (score + head.correction(weights, x))))

    for ours, automatic in zip(
        head.gradient(weights, x, score, sign), jax.grad(loss)(weights), strict=True
    ):
        np.testing.assert_allclose(ours, automatic, atol=1e-5)


def test_the_head_takes_the_steps_of_optaxs_adamw():
    examples = np.random.default_rng(0).standard_normal((head.BUFFER + 1, 7), np.float32)
    examples[:, -1] = np.sign(examples[:, -1])
    ours = head.new(5)._replace(
        examples=examples, next=jnp.uint32(head.PERIOD), trained=jnp.uint32(head.WARM_UP)
    )
    adamw = optax.adamw(
        lambda steps: 0.008 / (1 + steps / 300) ** 0.5, 0.7, 0.99, 1e-3, weight_decay=0.005
    )

    @jax.jit
    def both(ours, weights, state):
        latest = examples[: head.PERIOD]
        gradient = head.gradient(weights, latest[:, :-2], latest[:, -2], latest[:, -1])
        updates, state = adamw.update(gradient, state, weights)
        return head.train(ours), optax.apply_updates(weights, updates), state

    weights, state = ours.weights, adamw.init(ours.weights)
    for _ in range(5):
        ours, weights, state = both(ours, weights, state)
    for found, expected in zip(ours.weights, weights, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_compiled_loop_equals_one_step_at_a_time_on_a_dictionary():
    links, config, ours = Community(25).links(500).to_dicts(), SignConfig(), engine()
    ours.apply(batch([link("follow", f"u{n}", f"u{n + 1}") for n in range(24)]))
    start, layout = ours.export().arrays["records"][2:], default.new_record(config, jnp.uint32(0))
    words = start.view(np.uint32).reshape(len(start), -1)
    records = {divmod(n, 2): packing.unpack(layout, each) for n, each in enumerate(words)}
    predict, update, periodic_update = (
        jax.jit(partial(each, config))
        for each in (default.predict, default.update, default.periodic_update)
    )

    shared, standing, expected = default.new_shared(config), {}, []
    for event in links:
        src, dst, sign = (
            int(event["src"][1:]),
            int(event["dst"][1:]),
            1.0 if event["type"] == "trust" else -1.0,
        )
        is_new, standing[src, dst] = standing.get((src, dst)) != sign, sign
        ends = Ends(records[src, 0], records[dst, 1], records[src, 1], records[dst, 0])
        context = Context(standing.get((dst, src), 0.0), np.uint32(event["ts"]))
        forward = predict(shared, ends, context)
        shared, source, target = update(shared, ends, forward, sign * is_new)
        if is_new:
            records[src, 0], records[dst, 1] = source, target
        shared = periodic_update(shared) if default.is_due(shared) else shared
        expected.append(forward.p_trust)

    assert shared.head.trained >= 3 * head.PERIOD
    np.testing.assert_allclose(ours.apply(batch(links)).predictions["p_trust"], expected, atol=1e-3)


@pytest.mark.parametrize("preset", PRESETS)
def test_no_sign_reaches_its_own_prediction(preset):
    links = Community(3000).links(30_000)
    trusted = np.random.default_rng(1).random(len(links)) < 0.7
    coin_flips = links.with_columns(type=pl.Series(np.where(trusted, "trust", "distrust")))
    p_trust = engine(preset).apply(batch(coin_flips)).predictions["p_trust"]
    assert roc_auc_score(trusted, p_trust) == pytest.approx(0.5, abs=0.012)


@pytest.mark.parametrize("shift", [-4, 0, 3])
def test_it_is_calibrated_whichever_sign_is_the_rule(shift):
    community = Community(3000)
    community.generosity += shift
    stream = batch(community.links(40_000))
    ours, paper = (scores(engine(preset).apply(stream).predictions) for preset in PRESETS)
    assert ours.calibration_error < 0.02
    assert ours.auc > paper.auc


@pytest.mark.parametrize(
    ("objective", "beta", "measure"),
    [
        ("macro", 1, partial(f1_score, average="macro")),
        ("trust", 0.3, partial(fbeta_score, beta=0.3)),
        ("distrust", 3, partial(fbeta_score, beta=3, pos_label=False)),
    ],
)
def test_the_threshold_is_nearly_the_best_in_hindsight(objective, beta, measure):
    ours = engine(signs__objective=objective, signs__beta=beta)
    late = counted(ours.apply(batch(Community(3000).links(60_000))).predictions)[-20_000:]
    trusted, p_trust = (late["actual"] == "trust").to_numpy(), late["p_trust"].to_numpy()
    by_cut = [measure(trusted, p_trust > cut) for cut in np.arange(0.3, 1, 0.025)]
    assert measure(trusted, late["predicted"] == "trust") > max(by_cut) - 0.003
    assert min(by_cut) < max(by_cut) - 0.05


def test_it_recovers_when_a_tenth_turn_hostile_and_drift_is_raised_only_then():
    community, ours, quality = Community(20_000), engine(), WindowQuality()

    def run(events):
        predictions = ours.apply(batch(community.links(events))).predictions
        quality.update(predictions)
        return scores(predictions)

    run(250_000)
    before, drifts_before = run(20_000), quality.drifts
    community.turn_hostile(0.1)
    during = run(5_000)
    run(100_000)
    after = run(20_000)
    assert drifts_before == 0 < quality.drifts
    assert during.log_loss > before.log_loss + 0.03
    assert after.macro_f1 > before.macro_f1 > during.macro_f1


ATTACKS = {
    "distrusts everyone": [link("distrust", "troll", f"u{n}") for n in range(3000)],
    "flips a pair": [link(sign, "troll", "u1") for sign in ("trust", "distrust")] * 10_000,
    "flips and retracts": [
        link(type, "troll", "u1") for type in ("trust", "retract", "distrust", "retract")
    ]
    * 5_000,
}


@pytest.mark.parametrize("attack", ATTACKS)
def test_one_account_does_not_move_the_predictions_between_others(attack):
    community, ours = Community(3000), engine()
    ours.apply(batch(community.links(60_000)))
    pairs = community.links(5000)
    before = ours.predict_frame(pairs["src"], pairs["dst"])
    ours.apply(batch(ATTACKS[attack]))
    after = ours.predict_frame(pairs["src"], pairs["dst"])
    assert (after["p_trust"] - before["p_trust"]).abs().mean() < 0.015
    assert (after["predicted"] != before["predicted"]).mean() < 0.02


def test_the_troll_itself_is_learned():
    ours = engine()
    ours.apply(batch([*Community(3000).links(20_000).to_dicts(), *ATTACKS["distrusts everyone"]]))
    assert ours.predict_frame(["troll"], ["stranger"])["p_trust"][0] < 0.05


def test_a_hub_with_billions_of_links_still_counts_and_learns():
    ours = engine()
    ours.apply(batch([*Community(500).links(5000).to_dicts(), link("trust", "fan", "hub")]))
    state = ours.export()
    hub = state.arrays["records"][-1]
    hub["seen"], hub["history.counts"] = 3_000_000_000, 2.0**24
    state.arrays["shared.now.tick"] = np.uint32(2**32 - 50)

    turned = (
        engine(state=state)
        .apply(batch([link("distrust", f"u{n}", "hub") for n in range(400)]))
        .predictions
    )
    assert turned["dst_seen"][-1] == 3_000_000_399
    assert turned["p_trust"][-50:].mean() < 0.1


@pytest.mark.data
@pytest.mark.parametrize(
    ("name", "auc", "macro_f1", "paper_auc"),
    [
        ("bitcoin_alpha", 0.921, 0.813, 0.855),
        ("bitcoin_otc", 0.942, 0.858, 0.890),
        ("wiki_elections", 0.918, 0.813, 0.885),
    ],
)
def test_accuracy_on_public_streams(name, auc, macro_f1, paper_auc, public_data):
    stream = batch(
        pl.read_ndjson(public_data / "signs" / f"{name}.jsonl.gz", infer_schema_length=None)
    )
    ours, paper = (scores(engine(preset).apply(stream).predictions) for preset in PRESETS)
    assert ours.auc > auc
    assert ours.macro_f1 > macro_f1
    assert ours.calibration_error < 0.02
    assert paper.auc > paper_auc
