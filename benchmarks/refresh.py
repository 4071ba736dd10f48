"""The profile refresh beside PyTorch Geometric, and its memory at a million users.

Each run is a new process, so ours includes compiling. Both sides use a GPU if they see one. The
training step is the paper model's, which is full-batch like the peer's, and the refreshes are
the default's. The graph is always generated, because a log of links has no labels to score.
"""

import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import median

import jax
import numpy as np
import polars as pl

from benchmarks import peers
from benchmarks.harness.clocks import in_new_process, memory_bytes, self_timed, time_call
from benchmarks.harness.graphs import FEATURES, LABELS, is_labelled, platform
from benchmarks.harness.tables import Figures, print_table, with_ratios
from benchmarks.harness.trial import Trial
from trustream.engine.state import GraphView
from trustream.refresh import Refresh, changed_profiles, refresh
from trustream.refresh.inputs import labelled_graph
from trustream.settings import Settings
from trustream_core.profiles import gcn_ia, training
from trustream_core.profiles.matrices import normalised

RACE, LARGE = (200_000, 2_100_000), (1_000_000, 10_010_000)
"""Users and links."""
HIDDEN = 64
PEER = "PyTorch Geometric"


def run(trial: Trial) -> None:
    users, links = map(trial.sized, RACE)
    saved = cache(lambda: _save(platform(users, links, "vector"), trial.scratch / "gcn_ia.npz"))
    rows = trial.in_turns(
        {
            PEER: lambda: self_timed(*peers.command("pyg_gcn.py"), saved()),
            "trustream, first refresh": partial(in_new_process, first, users, links, "vector"),
            "trustream, after 0.1% more links": partial(in_new_process, warm, users, links),
            "trustream --preset paper": partial(in_new_process, step, users, links),
        }
    )
    for title, column in ("Refresh", "seconds"), ("One training step", "step seconds"):
        timed = {name: row for name, row in rows.items() if column in row}
        print_table(f"{title}: {users:,} users, {links:,} links", with_ratios(timed, column))

    users, links = map(trial.sized, LARGE)
    contestants = {
        f"trustream, each user with a {content}": partial(
            in_new_process, first, users, links, content
        )
        for content in ("vector", "text")
    }
    print_table(f"Refresh: {users:,} users, {links:,} links", trial.in_turns(contestants))


def first(users: int, links: int, content: str) -> Figures:
    """The peak is this whole process's, with the graph view and the table of profiles."""
    figures, _ = _refreshed(platform(users, links, content), None)
    return figures | {"peak MB": memory_bytes("VmHWM") / 1e6}


def warm(users: int, links: int) -> Figures:
    view = platform(users, links, "vector")
    earlier = np.random.default_rng(1).random(len(view.pairs)) < 0.999
    before = replace(view, pairs=view.pairs[earlier], relations=view.relations[earlier])
    previous = refresh(before, Settings())
    figures, result = _refreshed(view, previous)
    changed = changed_profiles(result.profiles, previous.profiles)
    return figures | {"% published again": 100 * len(changed) / users}


def step(users: int, links: int) -> Figures:
    graph, _ = labelled_graph(platform(users, links, "vector"), Settings().profiles, ())
    adjacency = normalised(gcn_ia.with_self_loops(graph.links))
    batch = gcn_ia.batch_of(adjacency, graph.vectors[: graph.user_count], graph)
    weights = gcn_ia.initial_weights(FEATURES, HIDDEN, LABELS)
    state = weights, training.ADAM.init(weights)

    def once() -> None:
        jax.block_until_ready(training.step(gcn_ia.loss, *state, batch, 0.01))

    once()
    return {"step seconds": median(time_call(once)["seconds"] for _ in range(20))}


def _refreshed(view: GraphView, previous: Refresh | None) -> tuple[Figures, Refresh]:
    start = time.perf_counter()
    result = refresh(view, Settings(), previous=previous)
    seconds, rows = time.perf_counter() - start, np.arange(len(view.users))
    best = result.profiles["labels"].list.first().str.strip_prefix("label").cast(pl.Int64)
    right = best.to_numpy() == rows % LABELS
    return {"seconds": seconds, "F1": right[~is_labelled(rows)].mean()}, result


def _save(view: GraphView, path: Path) -> Path:
    rows, vectors = np.arange(len(view.users)), view.users["vector"].list.to_array(FEATURES)
    pairs = view.pairs.astype(np.int64)
    np.savez(
        path, vectors=vectors.to_numpy(), pairs=pairs, labels=rows % LABELS, given=is_labelled(rows)
    )
    return path
