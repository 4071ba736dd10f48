"""The Python API, and the River classifier."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, evaluate, metrics
from sklearn import metrics as reference

import trustream
from tests.support import about, link
from trustream.cli.lookups import _sign_model
from trustream.demo import Community
from trustream.integrations.river import SignClassifier
from trustream.snapshots.store import SnapshotStore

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


def test_a_services_state_is_read_but_never_replaced(result, tmp_path):
    state, store = result.model.engine.export(), SnapshotStore(tmp_path)
    for number in (7, 9):
        store.save(number, replace(state, facts=state.facts | {"service": {}}))
    SnapshotStore(tmp_path, "refresh").save(1, result.model.refresh.export())
    before, model = sorted(tmp_path.rglob("*")), trustream.load(tmp_path)
    for save in (model.save, model.refresh_profiles):
        with pytest.raises(trustream.UsageError, match="--state of a service"):
            save(tmp_path)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_damaged_snapshot_is_passed_over_only_for_an_intact_one(result, tmp_path, caplog):
    for number in (1, 2):
        SnapshotStore(tmp_path).save(number, result.model.engine.export())
    older, newer = sorted(tmp_path.glob("*/pairs.npy"))
    newer.write_bytes(b"damaged")
    assert trustream.load(tmp_path).predict("u1", "u2") == result.model.predict("u1", "u2")
    assert "Using an older state" in caplog.text
    older.unlink()
    with pytest.raises(trustream.TrustreamError, match="does not match its checksum"):
        trustream.load(tmp_path)


def test_one_export_serves_a_refresh_and_the_saved_state(result, tmp_path):
    model = trustream.Model(state=result.model.engine.export())
    with patch.object(model.engine, "capture", wraps=model.engine.capture) as export:
        model.refresh_profiles(save_to=tmp_path)
    assert export.call_count == 1
    assert trustream.load(tmp_path).profile("u40") == model.profile("u40") is not None


def test_a_look_up_that_loads_two_users_answers_as_the_whole_model(result, tmp_path, monkeypatch):
    monkeypatch.setattr("trustream.compilation.use_cache", lambda: None)
    result.model.save(tmp_path)
    linked = LINKS["src", "dst"].row(-1)
    for pair in (linked, linked[::-1], ("u1", "nobody"), ("no", "body")):
        part = _sign_model(str(tmp_path), only=[*pair])
        assert part.predict(*pair) == result.model.predict(*pair)
        assert part.engine.users <= 2


@pytest.mark.parametrize(
    ("dst", "message"),
    [("7", "same user"), ("", "dst is empty"), ("é" * 513, "1024 bytes"), ("\udc80", "not UTF-8")],
    ids=["self", "empty", "long", "bytes"],
)
def test_a_look_up_refuses_what_no_event_could_name(result, dst, message):
    with pytest.raises(trustream.UsageError, match=message):
        result.model.predict(7, dst)


def test_a_file_of_users_does_not_bring_back_a_forgotten_one(tmp_path):
    users = pl.DataFrame({"user": ["bob"], "text": ["private"]})
    events = pl.DataFrame([link("trust", "ann", "eve", ts=5), about("forget", "bob")])
    trustream.replay(events, tmp_path, users=users, profiles=False)
    resumed = trustream.replay(LINKS[:1], users=users, resume=tmp_path / "state")
    assert "bob" not in resumed.model.engine.view().users["user"]


def test_a_replay_never_loses_or_mixes_up_files(tmp_path, monkeypatch):
    first = trustream.replay(LINKS[:9], tmp_path, profiles=False)
    before, rename = sorted(tmp_path.rglob("*")), Path.rename

    def interrupted(path, target):
        if path.parent.name == "new" and path.name == "state":
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", interrupted)
        trustream.replay(LINKS, tmp_path, profiles=False)
    assert (sorted(tmp_path.rglob("*")), len(first.predictions)) == (before, 9)

    trustream.replay(LINKS, tmp_path, profiles=False)
    with pytest.raises(trustream.TrustreamError, match="a later run"):
        len(first.rejected)
    (tmp_path / "summary.json").unlink()
    with pytest.raises(trustream.UsageError, match="not from a finished replay"):
        trustream.replay(LINKS, tmp_path)


def test_a_frame_with_a_bad_row_is_refused_whole():
    model = trustream.Model()
    with pytest.raises(trustream.UsageError, match="frame:2: src and dst are the same"):
        model.apply(pl.DataFrame({"src": [1, 2], "dst": [2, 2], "sign": [1, -1]}))
    assert model.predict(1, 2).src_seen == 0


def test_a_new_model_takes_settings_as_a_replay_does():
    settings = {"caps.users": 10}
    replayed = trustream.replay(LINKS[:50], settings=settings, profiles=False)
    model = trustream.Model(settings=settings)
    with pytest.warns(UserWarning, match="events were refused"):
        assert model.apply(LINKS[:50]).equals(replayed.predictions)
    assert model.engine.users == 10


PAIR, PAIRS = {"src": 1, "dst": 2}, LINKS["src", "dst"][:3]
MISTAKES = {
    "unknown setting signs.rnak": lambda _: trustream.Model({"signs.rnak": 4}),
    "settings must be a dict.*not str": lambda _: trustream.Model("trustream.toml"),
    "settings must be a dict.*not list": lambda _: trustream.replay(LINKS, settings=["a=1"]),
    "settings must be a dict.*not tuple": lambda _: trustream.load("state", ("a", 1)),
    "settings must be a dict.*not int": lambda _: SignClassifier(settings=4),
    "trustream.load opens": lambda _: trustream.Model(state="out/state"),
    "profiles must be.*not bool": lambda _: trustream.Model(profiles=True),
    "state must be a path, not NoneType": lambda _: trustream.load(None),
    "config must be a path, not dict": lambda _: trustream.load("state", config={"a": 1}),
    "config must be a path, not int": lambda _: trustream.replay(LINKS, config=3),
    "out must be a path, not bool": lambda _: trustream.replay(LINKS, True),
    "resume must be a path, not Model": lambda r: trustream.replay(LINKS, resume=r.model),
    "progress must be a function": lambda _: trustream.replay(LINKS, progress=True),
    "associations must be.*not int": lambda _: trustream.replay(LINKS, associations=3),
    "associations must be.*not dict": lambda _: trustream.replay(LINKS, associations={"a": "b"}),
    "set of associations.*not str": lambda _: trustream.replay(LINKS, associations=["ab", "cd"]),
    "unknown option trustmin": lambda _: trustream.replay(LINKS, trustmin=4),
    "columns must be text, not dict": lambda _: trustream.replay(LINKS, columns={"src": "a"}),
    "trust_min must be a number": lambda r: r.model.apply(LINKS, trust_min="4", distrust_max=2),
    "encoding must be text": lambda r: r.model.apply(LINKS, encoding=8),
    "edge_type": lambda r: r.model.predict_many(PAIRS, edge_type="trust"),
    "frame, not list": lambda r: r.model.apply([PAIR]),
    "folder must be a path, not NoneType": lambda r: r.model.save(None),
    "folder is empty": lambda r: r.model.save(""),
    "save_to must be a path, not bool": lambda r: r.model.refresh_profiles(True),
    "path must be a path": lambda r: r.write_report(None),
    "src must be text or an integer, not NoneType": lambda r: r.model.predict(None, "u1"),
    "dst must be text or an integer, not float": lambda r: r.model.predict("u1", 7.0),
    "src must be text or an integer, not list": lambda r: r.model.suggest(["u1"]),
    "user must be text or an integer, not bytes": lambda r: r.model.profile(b"u1"),
    "limit must be an integer, not str": lambda r: r.model.suggest("u1", "3"),
    "a label is .* not {": lambda _: SignClassifier().learn_one(PAIR, {True: 1.0}),
    "a label is .* not <NA>": lambda _: SignClassifier().learn_one(PAIR, pd.NA),
    "a sample must be a dict.*not tuple": lambda _: SignClassifier().predict_one((1, 2)),
    "X must be a data frame, not list": lambda _: SignClassifier().predict_many([PAIR]),
    "y must be.*not bool": lambda _: SignClassifier().learn_many(PAIRS, True),
    "3 rows, and y has 1": lambda _: SignClassifier().learn_many(PAIRS, [True]),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_wrong_argument_is_refused_with_the_cause(result, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(trustream.UsageError, match=message):
        MISTAKES[message](result)
    assert not any(tmp_path.iterdir())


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
    np.testing.assert_allclose(json.loads(printed), result.predictions["p_trust"], atol=1e-3)


def test_progressive_validation_in_river_scores_what_a_replay_predicts(result):
    links, predicted = LINKS[:300], result.predictions["predicted"][:300]
    score = evaluate.progressive_val_score(samples(links), SignClassifier(), metrics.Accuracy())
    assert score.get() == pytest.approx((predicted == links["type"]).mean())


def test_the_classifier_takes_batches_and_survives_pickling(result):
    model = SignClassifier()
    model.learn_many(LINKS.drop("type").to_pandas(), LINKS["type"].to_pandas())
    model = pickle.loads(pickle.dumps(model))
    expected = result.model.predict("u1", "u2")
    pair = {"src": "u1", "dst": "u2"}
    assert model.predict_proba_one(pair)[True] == expected.p_trust
    assert model.predict_proba_many(pd.DataFrame([pair]))[True][0] == expected.p_trust
    assert model.predict_one(pair) == (expected.predicted == "trust")
    assert (
        model.predict_proba_one({"src": np.int64(1), "dst": np.int64(2), "ts": pd.Timestamp(0)})[
            True
        ]
        > 0
    )
    with pytest.raises(trustream.UsageError, match="dst"):
        model.learn_one({"src": "u1"}, True)


# These bring their own features or drop ours, and a link without its two ends is no sample.
NOT_APPLICABLE = {
    "check_disappearing_features",
    "check_emerging_features",
    "check_learn_one_constant",
    "check_learn_many_matches_learn_one",
    "check_radically_disappearing_features",
}
CHECKS = {check.__name__: check for check in checks.yield_checks(SignClassifier())}


@pytest.mark.parametrize("name", sorted(CHECKS.keys() - NOT_APPLICABLE))
def test_rivers_estimator_checks(name):
    check = CHECKS[name]
    takes_data = "dataset" in getattr(check, "keywords", {})
    check(SignClassifier(), **({"dataset": samples(LINKS[:100])} if takes_data else {}))
