"""The Python API, and the River classifier."""

import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from river import checks, evaluate, metrics
from sklearn import metrics as reference

import trustream
from tests.support import about, link
from trustream.demo import Community
from trustream.integrations.river import SignClassifier

LINKS = Community(80).links(1500)


def samples(links):
    return [(row, row.pop("type") == "trust") for row in links.to_dicts()]


@pytest.fixture(scope="module")
def result():
    users = pl.DataFrame(
        {"user": [f"u{n}" for n in range(30)], "labels": [[f"L{n % 6}"] for n in range(30)]}
    )
    return trustream.replay(LINKS, users=users)


def test_polars_pandas_and_files_give_the_same_predictions(result, tmp_path):
    LINKS.write_csv(path := tmp_path / "links.csv")
    for source, out in (
        (LINKS.to_pandas(), None),
        (str(path), None),
        ([LINKS[:9], LINKS[9:]], tmp_path),
    ):
        again = trustream.replay(source, out, profiles=False)
        assert again.predictions.equals(result.predictions)
        assert again.profiles.is_empty()
        assert again.rejected.columns == ["reason", "detail", "origin", "raw"]


def test_the_summary_agrees_with_scikit_learn(result):
    news = result.predictions.filter(pl.col("actual").ne_missing(pl.col("standing")))
    trusted, p_trust = news["actual"] == "trust", news["p_trust"]
    expected = {
        "scored": len(news),
        "auc": reference.roc_auc_score(trusted, p_trust),
        "macro_f1": reference.f1_score(trusted, news["predicted"] == "trust", average="macro"),
        "log_loss": reference.log_loss(trusted, p_trust),
    }
    assert len(news) < len(LINKS)
    assert {key: result.summary[key] for key in expected} == pytest.approx(expected, abs=5e-4)


def test_a_saved_model_answers_the_same_and_learns_on(result, tmp_path):
    result.model.save(tmp_path)
    model = trustream.load(tmp_path)
    assert model.predict("u1", "u2") == result.model.predict("u1", "u2")
    assert model.profile("u40") == result.model.profile("u40")
    assert set(model.label_embeddings) == {f"L{n}" for n in range(6)}
    assert len(result.profiles) == 80

    events = pl.DataFrame([link("distrust", "u1", "u2"), about("forget", "u40")])
    assert model.apply(events)["seq"].to_list() == [len(LINKS)]
    assert model.predict("u1", "u2").standing == "distrust"
    model.save(tmp_path)
    assert trustream.load(tmp_path).profile("u40") is None


def test_a_frame_with_a_bad_row_is_refused_whole():
    model = trustream.Model()
    with pytest.raises(trustream.UsageError, match="frame:2: src and dst are the same"):
        model.apply(pl.DataFrame({"src": [1, 2], "dst": [2, 2], "sign": [1, -1]}))
    assert model.predict(1, 2).src_seen == 0


def test_it_works_where_jax_was_started_first_with_other_settings(result, tmp_path):
    LINKS.write_csv(path := tmp_path / "links.csv")
    notebook = f"""
import jax
jax.config.update("jax_enable_x64", True)
jax.numpy.ones(3).sum()
import trustream
result = trustream.replay({str(path)!r})
assert jax.numpy.ones(3).dtype == "float64" and len(result.profiles) == 80
print(result.predictions["p_trust"].to_list())
"""
    printed = subprocess.check_output([sys.executable, "-c", notebook], text=True)
    assert printed.strip() == str(result.predictions["p_trust"].to_list())


def test_progressive_validation_in_river_scores_what_a_replay_predicts(result):
    score = evaluate.progressive_val_score(samples(LINKS), SignClassifier(), metrics.LogLoss())
    expected = reference.log_loss(LINKS["type"] == "trust", result.predictions["p_trust"])
    assert score.get() == pytest.approx(expected, abs=1e-5)


def test_the_classifier_takes_batches_and_survives_pickling(result):
    model = SignClassifier()
    model.learn_many(LINKS.drop("type").to_pandas(), LINKS["type"].to_pandas())
    model = pickle.loads(pickle.dumps(model))
    expected = result.model.predict("u1", "u2")
    pair = {"src": "u1", "dst": "u2"}
    assert model.predict_proba_one(pair)[True] == expected.p_trust
    assert model.predict_one(pair) == (expected.predicted == "trust")
    assert model.predict_proba_one({"src": np.int64(1), "dst": np.int64(2)})[True] > 0
    with pytest.raises(trustream.UsageError, match="dst"):
        model.learn_one({"src": "u1"}, True)


# These drop or rename features, and a link without its two ends is no sample.
NOT_APPLICABLE = {
    "check_disappearing_features",
    "check_emerging_features",
    "check_learn_many_matches_learn_one",
    "check_radically_disappearing_features",
}
CHECKS = {check.__name__: check for check in checks.yield_checks(SignClassifier())}


@pytest.mark.parametrize("name", sorted(CHECKS.keys() - NOT_APPLICABLE))
def test_rivers_estimator_checks(name):
    check = CHECKS[name]
    takes_data = "dataset" in getattr(check, "keywords", {})
    check(SignClassifier(), **({"dataset": samples(LINKS[:100])} if takes_data else {}))
