"""Suggestions on time splits of the public streams, beside two baselines, as a Markdown table.

    BENCHMARK_DATA=FOLDER uv run benchmarks/suggestions.py [--learn 0.6 --until 0.8]

A model learns the start of a stream. Each user in it who rates anyone later gets a top 10 from each
method, and a cell says how many of all those the user went on to trust / to distrust.
"""

import argparse
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse

from trustream import Model
from trustream.compilation import use_cache
from trustream_core.graph.kinds import Relation

STREAMS = ("bitcoin_alpha", "bitcoin_otc", "wiki_elections", "epinions")
TOP = 10


def methods(model: Model) -> dict[str, Callable[[str], list[str]]]:
    """The baselines leave out the same users, and get the most trusted ones to fill their lists."""
    view = model.engine.view()
    ids = view.users["user"].to_list()
    position = {user: at for at, user in enumerate(ids)}
    src, dst, bits = view.pairs.ravel(), view.pairs[:, ::-1].ravel(), view.relations.ravel()

    def matrix(kept: np.ndarray) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array((np.ones(kept.sum()), (src[kept], dst[kept])), [len(ids)] * 2)

    trusts, linked = matrix(bits & int(Relation.TRUST) != 0), matrix(bits != 0)
    popularity = trusts.sum(axis=0) / len(ids)

    def best(user: str, score: np.ndarray) -> list[str]:
        score = -score
        score[[position[user], *linked[[position[user]]].indices]] = np.inf
        return [ids[at] for at in score.argpartition(TOP)[:TOP]]

    def common_neighbours(user: str) -> list[str]:
        return best(user, (trusts[[position[user]]] @ trusts).toarray()[0] + popularity)

    return {
        "most popular": lambda user: best(user, popularity),
        "common neighbours": common_neighbours,
        "`suggest`": lambda user: [each.user for each in model.suggest(user, TOP)],
    }


def measure(log: Path, learn: float, until: float) -> dict[str, str]:
    events = pl.read_ndjson(log).cast({"src": pl.String, "dst": pl.String})
    cut, end = int(learn * len(events)), int(until * len(events))
    model = Model()
    model.apply(events[:cut])
    later = {(src, dst): sign for src, dst, sign in events[cut:end]["src", "dst", "type"].rows()}
    users = sorted({src for src, _ in later})
    users = [user for user, known in zip(users, model.engine.knows(users), strict=True) if known]
    cells = {"users": f"{len(users):,}"}
    for name, top in methods(model).items():
        signs = Counter(later.get((user, dst)) for user in users for dst in top(user))
        cells[name] = f"{signs['trust']:,} / {signs['distrust']:,}"
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learn", type=float, default=0.8, help="the share that is learned")
    parser.add_argument("--until", type=float, default=1.0, help="the share at which later ends")
    options = parser.parse_args()
    use_cache()
    folder = Path(os.environ["BENCHMARK_DATA"], "signs")
    columns = [measure(folder / f"{n}.jsonl.gz", options.learn, options.until) for n in STREAMS]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    for cells in (["", *STREAMS], ["---"] * (1 + len(STREAMS)), *rows):
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
