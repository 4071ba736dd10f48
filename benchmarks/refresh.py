"""Time the profile refresh beside PyTorch Geometric, and measure its memory at a million users.

    uv run --group benchmark-gcn benchmarks/refresh.py speed
    uv run benchmarks/refresh.py memory --content vector

Each prints one JSON object. Both sides use the GPU if their library sees one.
"""

import argparse
import json
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from statistics import median
from typing import Any, TypeVar

import jax
import numpy as np
import polars as pl

from trustream.engine.view import GraphView
from trustream.refresh import Refresh, changed_profiles, refresh
from trustream.refresh.inputs import community_of
from trustream.settings import Settings
from trustream_core.kinds import Relation
from trustream_core.profiles import graph, published, train
from trustream_core.profiles.matrices import blocks, normalised

LABELS, FEATURES, HIDDEN = 10, 128, 64
LABELLED = 5
"""One run of `LABELS` users in this many gives their labels."""
EPOCHS, PATIENCE = 200, 10
Result = TypeVar("Result")


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def platform(users: int, links: int, content: str) -> GraphView:
    """Heavy-tailed follows, a third of them within a label. User i's label is i mod `LABELS`."""
    random = np.random.default_rng(0)
    rows = np.arange(users)
    table = pl.DataFrame({"row": rows}).select(
        user=pl.col("row").cast(pl.String),
        name=pl.lit(None, pl.String),
        labels=pl.when(pl.Series(is_labelled(rows))).then(
            pl.concat_list(pl.format("label{}", pl.col("row") % LABELS))
        ),
        text=pl.lit(None, pl.String),
        vector=pl.lit(None, pl.List(pl.Float32)),
    )
    if content != "none":
        make = {"vector": vectors, "text": texts}[content]
        parts = [make(rows[part], random) for part in blocks(users, FEATURES)]
        table = table.with_columns(pl.concat(parts).alias(content))

    sources = random.integers(users, size=links)
    targets = (users * random.random(links) ** 3).astype(int)
    targets += (random.random(links) < 0.3) * (sources % LABELS - targets % LABELS)
    codes = np.unique(np.minimum(sources, targets) * users + np.maximum(sources, targets))
    pairs = np.column_stack(np.divmod(codes, users)).astype(np.uint32)
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    return GraphView(table, pairs, np.full(pairs.shape, Relation.FOLLOW, np.uint8))


def is_labelled(rows: np.ndarray) -> np.ndarray:
    return rows // LABELS % LABELLED == 0


def vectors(rows: np.ndarray, random: np.random.Generator) -> pl.Series:
    values = random.standard_normal((len(rows), FEATURES), np.float32)
    values[np.arange(len(rows)), rows % LABELS] += 1.5
    return pl.Series(values).arr.to_list()


def texts(rows: np.ndarray, random: np.random.Generator) -> pl.Series:
    """Twelve words from a Zipfian vocabulary of 200,000, of which two lean to the label."""
    words = (200_000 ** random.random((len(rows), 12))).astype(int)
    words[:, :2] += rows[:, None] % LABELS - words[:, :2] % LABELS
    return pl.Series(words * 7919).cast(pl.List(pl.String)).list.join(" ")


def micro_f1(best: np.ndarray) -> float:
    rows = np.arange(len(best))
    return float(np.mean((best == rows % LABELS)[~is_labelled(rows)]))


def f1_of(result: Refresh) -> float:
    best = result.profiles["labels"].list.first().str.strip_prefix("label").cast(pl.Int64)
    return micro_f1(best.to_numpy())


def our_step(view: GraphView) -> float:
    """One full-batch step of the published model, on the same users and links as the peer's."""
    community, _ = community_of(view, Settings().profiles, ())
    adjacency = normalised(graph.with_self_loops(community.links))
    batch = published.batch_of(adjacency, community.vectors[: community.user_count], community)
    weights = published.fresh_weights(FEATURES, HIDDEN, LABELS)
    state = weights, train.ADAM.init(weights)

    def step() -> None:
        jax.block_until_ready(train.step(published.loss, *state, batch, 0.01))

    return median([timed(step)[1] for _ in range(21)][1:])


def peer(view: GraphView) -> dict[str, Any]:
    """A two-layer GCN with cached normalisation, on the faster of PyG's two graph layouts.

    It stops early as the GCN paper does, so that it is not charged for epochs it does not need.
    """
    import torch
    from torch.nn.functional import cross_entropy
    from torch_geometric.nn import GCN
    from torch_geometric.utils import to_torch_csr_tensor, to_undirected

    device, count = "cuda" if torch.cuda.is_available() else "cpu", view.users.height
    labelled = torch.from_numpy(np.flatnonzero(is_labelled(np.arange(count)))).to(device)
    fitted, watched = labelled[len(labelled) // 10 :], labelled[: len(labelled) // 10]

    def run(layout: str, epochs: int) -> dict[str, Any]:
        torch.manual_seed(0)
        start = time.perf_counter()
        inputs = torch.tensor(view.users["vector"].list.to_array(FEATURES).to_numpy()).to(device)
        edges = to_undirected(torch.from_numpy(view.pairs.T.astype(np.int64)).to(device))
        edges = to_torch_csr_tensor(edges, size=(count, count)) if layout == "csr" else edges
        model = GCN(FEATURES, HIDDEN, 2, LABELS, cached=True).to(device)
        optimiser = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
        ends, losses = [], []
        while len(ends) < epochs and (not ends or np.argmin(losses[::-1]) < PATIENCE):
            optimiser.zero_grad()
            logits = model(inputs, edges)
            cross_entropy(logits[fitted], fitted % LABELS).backward()
            optimiser.step()
            losses.append(cross_entropy(logits[watched], watched % LABELS).item())
            ends.append(time.perf_counter() - start)
        return {
            "layout": layout,
            "step_seconds": median(np.diff(ends)),
            "epochs": len(ends),
            "seconds": ends[-1],
            "f1": micro_f1(logits.argmax(dim=1).cpu().numpy()),
        }

    fastest = min(("csr", "edge_index"), key=lambda layout: run(layout, 4)["step_seconds"])
    return run(fastest, EPOCHS)


def speed(users: int, links: int) -> dict[str, Any]:
    view = platform(users, links, "vector")
    earlier = np.random.default_rng(1).random(len(view.pairs)) < 0.999
    before = replace(view, pairs=view.pairs[earlier], relations=view.relations[earlier])
    first, first_seconds = timed(lambda: refresh(view, Settings()))
    previous = refresh(before, Settings())
    warm, warm_seconds = timed(lambda: refresh(view, Settings(), previous=previous))
    step_seconds, theirs = our_step(view), peer(view)
    their_seconds = theirs["seconds"]
    return {
        "device": jax.devices()[0].device_kind,
        "users": users,
        "directed_edges": 2 * len(view.pairs),
        "pytorch_geometric": theirs,
        "step": {"seconds": step_seconds, "speed_up": theirs["step_seconds"] / step_seconds},
        "first_refresh": {
            "seconds": first_seconds,
            "speed_up": their_seconds / first_seconds,
            "f1": f1_of(first),
        },
        "warm_refresh": {
            "seconds": warm_seconds,
            "speed_up": their_seconds / warm_seconds,
            "f1": f1_of(warm),
            "share_republished": changed_profiles(warm.profiles, previous.profiles).height / users,
        },
    }


def memory(users: int, links: int, content: str, preset: str) -> dict[str, Any]:
    """The peak of this whole process, with the graph view and the table of profiles."""
    view = platform(users, links, content)
    result, seconds = timed(lambda: refresh(view, Settings(preset=preset)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "users": users,
        "links": len(view.pairs),
        "content": content,
        "preset": preset,
        "peak_gb": peak * (1 if sys.platform == "darwin" else 1024) / 1e9,
        "seconds": seconds,
        "f1": f1_of(result),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    for measure, users, links in ((speed, 200_000, 2_100_000), (memory, 1_000_000, 10_010_000)):
        command = commands.add_parser(measure.__name__)
        command.set_defaults(measure=measure)
        command.add_argument("--users", type=int, default=users)
        command.add_argument("--links", type=int, default=links)
        if measure is memory:
            command.add_argument("--content", choices=["vector", "text", "none"], default="vector")
            command.add_argument("--preset", choices=["default", "paper"], default="default")
    options = vars(parser.parse_args())
    print(json.dumps(options.pop("measure")(**options), indent=2))


if __name__ == "__main__":
    main()
