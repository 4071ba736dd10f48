"""A model in several threads, and in forked workers."""

import copy
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Event
from unittest.mock import patch

import polars as pl
import pytest

import trustream
from tests.support import about
from trustream.demo import Community
from trustream.integrations.river import SignClassifier

pytestmark = pytest.mark.xdist_group("workers")

LINKS = Community(80).links(1500)
PAIRS = [(f"u{n}", f"u{n + 1}") for n in range(60)]


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    users = pl.DataFrame({"user": ["u1", "u2", "u3"], "labels": [["A"], ["B"], ["A"]]})
    out = tmp_path_factory.mktemp("replayed")
    trustream.replay(LINKS, out, users=users)
    return out / "state"


@pytest.fixture
def eager_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(4) as pool:
        yield pool
    sys.setswitchinterval(interval)


def test_look_ups_from_threads_give_what_one_thread_gets(state, eager_threads):
    def look_up(model, src, dst):
        many = model.predict_many(pl.DataFrame({"src": [src], "dst": [dst]})).rows()
        return model.predict(src, dst), many, model.suggest(src), model.profile(src)

    shared, alone = trustream.load(state), trustream.load(state)
    found = eager_threads.map(lambda pair: look_up(shared, *pair), PAIRS)
    assert list(found) == [look_up(alone, *pair) for pair in PAIRS]


def test_beside_an_apply_a_look_up_or_a_copy_sees_all_of_it_or_none(eager_threads):
    shared, alone, frames = trustream.Model(), trustream.Model(), list(LINKS.iter_slices(50))
    possible = {alone.predict("u1", "u2")}
    for frame in frames:
        alone.apply(frame)
        possible.add(alone.predict("u1", "u2"))

    def watch(view):
        while not learning.done():
            assert view(shared).predict("u1", "u2") in possible
            shared.suggest("u1")

    learning = eager_threads.submit(lambda: [shared.apply(frame) for frame in frames])
    list(eager_threads.map(watch, [lambda model: model] * 2 + [copy.deepcopy]))
    learning.result()
    assert shared.predict("u1", "u2") == alone.predict("u1", "u2")


def test_a_refresh_holds_up_no_look_up_and_brings_back_nobody_forgotten(state):
    model, training, may_end = trustream.load(state), Event(), Event()

    def slow_refresh(view, settings, associations, previous):
        training.set()
        assert may_end.wait(60)
        return replace(previous, number=2)

    with patch("trustream.model.refresh", slow_refresh), ThreadPoolExecutor(2) as pool:
        refreshing = pool.submit(model.refresh_profiles)
        training.wait(60)
        forgetting = pool.submit(model.apply, pl.DataFrame([about("forget", "u1")]))
        assert model.predict("u3", "u2").dst_seen > 0
        with pytest.raises(TimeoutError):
            forgetting.result(0.3)
        may_end.set()
    assert (refreshing.result().number, model.profile("u1")) == (2, None)


def test_the_classifier_gives_each_thread_its_own_answer(eager_threads):
    classifier = SignClassifier()
    classifier.learn_many(LINKS.drop("type"), LINKS["type"])
    samples = [{"src": src, "dst": dst} for src, dst in PAIRS] * 10
    expected = list(map(classifier.predict_proba_one, samples))
    assert list(eager_threads.map(classifier.predict_proba_one, samples)) == expected


@pytest.mark.parametrize(
    "copy_of", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_copy_answers_the_same_and_learns_by_itself(state, copy_of):
    model = trustream.load(state)
    before, suggested = model.predict("u1", "u2"), model.suggest("u1")
    other = copy_of(model)
    assert (other.predict("u1", "u2"), other.suggest("u1")) == (before, suggested)
    assert other.profile("u1") == model.profile("u1") is not None
    other.apply(LINKS)
    assert model.predict("u1", "u2") == before != other.predict("u1", "u2")


def test_in_a_forked_worker_each_call_works_or_says_how_it_would(state, tmp_path):
    program = [sys.executable, Path(__file__).with_name("forked.py"), state, tmp_path]
    stages = {}
    for line in subprocess.check_output(program, text=True).splitlines():
        stages |= json.loads(line)
    parent, worked = stages.pop("parent"), {stage: set() for stage in stages}
    for stage, outcomes in stages.items():
        for call, outcome in outcomes.items():
            if str(outcome).startswith("refused"):
                assert "fork" in outcome and '"spawn"' in outcome, (stage, call)
            else:
                worked[stage].add(call)
    assert worked == {
        "imported": {"load"},
        "JAX started": {"load"},
        "classifier used": {"learn_one"},
        "loaded": {"label_embeddings", "pickle", "unpickle", "learn_one"},
        "used": {*parent, "label_embeddings", "unpickle", "learn_one", "the rest in memory"},
        "changed": {"predict"},
        "in use": set(),
    }
    assert stages["used"].items() > parent.items()
