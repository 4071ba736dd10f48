"""A program that forks a worker for each call, and prints what became of each, as JSON."""

import json
import multiprocessing
import pickle
import sys
import threading
from unittest.mock import patch

import polars as pl

from trustream import Model, TrustreamError, load, replay
from trustream.integrations.river import SignClassifier

STATE, SCRATCH = sys.argv[1:]
PAIR = {"src": "u1", "dst": "u2"}
LINK = pl.DataFrame([PAIR | {"sign": 1}])
PAIRS = pl.DataFrame([PAIR])
FORK = multiprocessing.get_context("fork")
classifier = SignClassifier()


def learn(links):
    for n in range(links):
        classifier.learn_one({"src": n, "dst": f"to {n}", "ts": 1.7e12 if n < 9 else n}, True)
    return classifier.predict_one(PAIR)


CALLS = {
    "predict": lambda: model.predict("u1", "u2").p_trust,
    "suggest": lambda: [each.user for each in model.suggest("u1")],
    "predict_many": lambda: model.predict_many(PAIRS),
    "profile": lambda: model.profile("u1").user,
    "label_embeddings": lambda: len(model.label_embeddings),
    "apply": lambda: model.apply(LINK),
    "refresh_profiles": lambda: model.refresh_profiles(),
    "save": lambda: model.save(SCRATCH),
    "pickle": lambda: len(pickle.loads(pickle.dumps(model)).label_embeddings),
    "unpickle": lambda: len(pickle.loads(pickled).label_embeddings),
    "load": lambda: load(STATE).profile("u1").user,
    "new": lambda: Model().predict(1, 2).src_seen,
    "replay": lambda: replay(LINK),
    "learn_one": lambda: learn(5000),
    "a date": lambda: classifier.predict_one(PAIR | {"ts": "2024-01-31"}),
    "learn_many": lambda: classifier.learn_many(PAIRS, [True]),
    "predict_proba_many": lambda: classifier.predict_proba_many(PAIRS),
    "predictions in memory": lambda: in_memory.predictions,
    "the rest in memory": lambda: [len(in_memory.rejected), len(in_memory.profiles)],
    "predictions in files": lambda: in_files.predictions,
    "write_report": lambda: in_memory.write_report(f"{SCRATCH}/page.html"),
    "learn until a table grows": lambda: learn(100_000),
}


def attempt(name):
    try:
        return CALLS[name]()
    except TrustreamError as error:
        return f"refused: {error}"


def in_workers(stage, *names):
    with FORK.Pool(1, maxtasksperchild=1) as pool:
        outcomes = {name: pool.apply_async(attempt, [name]).get(60) for name in names}
    print(json.dumps({stage: outcomes}), flush=True)


in_workers("imported", "load")

import jax  # noqa: E402

jax.devices()
in_workers("JAX started", "load", "new", "replay", "learn_one")

learn(1)
in_workers("classifier used", "learn_one", "learn until a table grows")

model = load(STATE)
pickled = pickle.dumps(model)
in_workers("loaded", *list(CALLS)[:-5])

print(json.dumps({"parent": {name: attempt(name) for name in ("predict", "suggest")}}))
pickled = pickle.dumps(model)
with_a_bad_row = [LINK, LINK.with_columns(dst="src")]
in_memory, in_files = (replay(with_a_bad_row, out, profiles=False) for out in (None, SCRATCH))
in_workers("used", *list(CALLS)[:-1])

model.apply(LINK)
in_workers("changed", "predict", "suggest")

both = threading.Barrier(2)
with patch.object(model.engine, "predict_pairs", lambda *_: [both.wait(), both.wait()]):
    threading.Thread(target=model.predict, args=(1, 2)).start()
    both.wait()
    in_workers("in use", "predict")
    both.wait()
