"""Time the compiled kernel beside numba, and the Python API beside River, in turns.

uv run --group benchmark benchmarks/in_process.py
"""

import time
from collections.abc import Callable
from statistics import median

import numba
import numpy as np
import polars as pl
from river import reco

import trustream
from trustream.cli.display import print_table
from trustream.demo import Community
from trustream.integrations.river import SignClassifier
from trustream_core.signs import loop, paper
from trustream_core.signs.config import SignConfig

USERS, LINKS, ROUNDS = 1_000_000, 2_000_000, 5
CONFIG = SignConfig()
RANK, RATE, RADIUS = CONFIG.rank, np.float32(CONFIG.rate), np.float32(CONFIG.radius)

Work = Callable[[], int]
"""Does some events, and says how many."""


@numba.njit(fastmath=True)
def numba_loop(rows: np.ndarray, src: np.ndarray, dst: np.ndarray, sign: np.ndarray) -> np.ndarray:
    """The published model. Unlike our kernel, it does not count each user's events."""
    answers, hits, claims = np.empty((len(src), 2), np.float32), 0, 0
    for i in range(len(src)):
        u, v = rows[src[i], 0], rows[dst[i], 1]
        score = u_norm = v_norm = np.float32(0)
        for k in range(RANK):
            score += u[k] * v[k]
        p_trust, threshold = np.float32(1) / (np.float32(1) + np.exp(-score)), hits / max(claims, 1)
        trusted, predicted = sign[i] > 0, p_trust > threshold
        step = RATE * (p_trust - np.float32(trusted))
        for k in range(RANK):
            u[k], v[k] = u[k] - step * v[k], v[k] - step * u[k]
            u_norm, v_norm = u_norm + u[k] * u[k], v_norm + v[k] * v[k]
        if u_norm > RADIUS * RADIUS:
            u *= RADIUS / np.sqrt(u_norm)
        if v_norm > RADIUS * RADIUS:
            v *= RADIUS / np.sqrt(v_norm)
        answers[i, 0], answers[i, 1] = p_trust, threshold
        hits, claims = hits + (trusted and predicted), claims + trusted + predicted
    return answers


def kernels(links: pl.DataFrame) -> tuple[Work, Work]:
    src, dst = (links[end].str.slice(1).cast(pl.UInt32).to_numpy() + 1 for end in ("src", "dst"))
    sign = np.where(links["type"] == "trust", 1, -1).astype(np.int8)
    events = loop.Events(src, dst, sign, np.zeros_like(sign), np.zeros_like(src))
    learner = loop.Learner(paper, CONFIG)
    signs = loop.add_users(
        learner, loop.build(*loop.prior(learner)), 1, np.arange(1, USERS + 1, dtype=np.uint32)
    )
    rows = np.full((USERS + 1, 2, RANK), paper.START_NORM / RANK**0.5, np.float32)

    def ours() -> int:
        nonlocal signs
        signs, answers = loop.run(learner, signs, events)
        return len(answers.p_trust)

    return ours, lambda: len(numba_loop(rows, src, dst, sign))


def river_loop(links: pl.DataFrame) -> Work:
    rows = links.select("src", "dst", (pl.col("type") == "trust").cast(float)).rows()

    def work() -> int:
        model = reco.BiasedMF(n_factors=RANK, seed=0)
        for src, dst, trusted in rows:
            model.predict_one(src, dst)
            model.learn_one(src, dst, trusted)
        return len(rows)

    return work


def classifier_loop(links: pl.DataFrame) -> Work:
    samples = [(link, link.pop("type") == "trust") for link in links.to_dicts()]

    def work() -> int:
        model = SignClassifier()
        for x, y in samples:
            model.predict_proba_one(x)
            model.learn_one(x, y)
        return len(samples)

    return work


def race(*works: Work) -> list[float]:
    """Events a second, after a round that compiles."""

    def rate(work: Work) -> float:
        start = time.perf_counter()
        return work() / (time.perf_counter() - start)

    rounds = [[rate(work) for work in works] for _ in range(1 + ROUNDS)]
    return [median(rates) for rates in zip(*rounds[1:], strict=True)]


def main() -> None:
    links = Community(USERS).links(LINKS)
    river = river_loop(links[:200_000])
    races = {
        ("the paper's kernel", "numba"): kernels(links),
        ("model.apply(frame)", "River"): (lambda: len(trustream.Model().apply(links)), river),
        ("predict_proba_one + learn_one", "River"): (classifier_loop(links[:2000]), river),
    }
    rows = []
    for (work, peer), works in races.items():
        ours, theirs = race(*works)
        rows.append((work, round(ours), peer, round(theirs), ours / theirs))
    print_table(rows, ["work", "events/s", "peer", "events/s", "ratio"])


if __name__ == "__main__":
    main()
