"""The Python API with frames and with single events, beside River's `BiasedMF`.

Each starts from a new model. A loop over single events or small frames is cut off after `LIMIT`
seconds, which spares it the larger tables that come later.
"""

import time
from collections.abc import Callable, Iterable
from typing import Any

import trustream
from benchmarks.harness.clocks import time_call
from benchmarks.harness.tables import Figures, print_table
from benchmarks.harness.trial import Trial
from benchmarks.peers.biased_mf import new_model
from trustream.integrations.river import SignClassifier

LINKS = 1_000_000
SINGLES, SMALL_FRAME = 200_000, 100
LIMIT = 1.0
RIVER = "River: predict_one + learn_one"


def run(trial: Trial) -> None:
    links = trial.links(LINKS).scan().collect()
    pandas, pairs, trusted = links.to_pandas(), links["src", "dst"], links["type"] == "trust"
    samples = list(zip(pairs[:SINGLES].to_dicts(), trusted, strict=False))
    learned = trustream.Model()
    learned.apply(links)

    def whole(work: Callable[..., Any], *frames: Any) -> Figures:
        return {"events/s": len(links) / time_call(work, *frames)["seconds"]}

    def river() -> Figures:
        model = new_model()

        def learn(x: dict[str, str], y: bool) -> None:
            model.predict_one(x["src"], x["dst"])
            model.learn_one(x["src"], x["dst"], y)

        return _looped(learn, samples)

    def classifier() -> Figures:
        model = SignClassifier()

        def learn(x: dict[str, str], y: bool) -> None:
            model.predict_proba_one(x)
            model.learn_one(x, y)

        return _looped(learn, samples)

    def small_frames() -> Figures:
        frames = ((frame,) for frame in links.iter_slices(SMALL_FRAME))
        return _looped(trustream.Model().apply, frames, SMALL_FRAME)

    contestants = {
        RIVER: river,
        "predict_proba_one + learn_one": classifier,
        "model.apply(polars frame)": lambda: whole(trustream.Model().apply, links),
        "model.apply(pandas frame)": lambda: whole(trustream.Model().apply, pandas),
        f"model.apply({SMALL_FRAME} rows)": small_frames,
        "learn_many": lambda: whole(SignClassifier().learn_many, pairs, trusted),
        "model.predict_many": lambda: whole(learned.predict_many, pairs),
        "model.predict": lambda: _looped(learned.predict, pairs.iter_rows()),
    }
    rows = trial.in_turns(contestants, warm_up=True)
    for row in rows.values() if RIVER in rows else ():
        row["times River"] = row["events/s"] / rows[RIVER]["events/s"]
    print_table(f"Python: {len(links):,} links", rows)


def _looped(call: Callable[..., Any], calls: Iterable[tuple[Any, ...]], size: int = 1) -> Figures:
    start, done = time.perf_counter(), 0
    for arguments in calls:
        call(*arguments)
        done += size
        if time.perf_counter() > start + LIMIT:
            break
    return {"events/s": done / (time.perf_counter() - start)}
