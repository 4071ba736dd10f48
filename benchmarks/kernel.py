"""The compiled loop of `--preset paper` alone, beside the same model in numba."""

from typing import Any

import numpy as np
import polars as pl
from jax import Array

from benchmarks.harness.clocks import time_call, with_rate
from benchmarks.harness.tables import Figures, print_table, with_ratios
from benchmarks.harness.trial import Trial
from trustream_core.runtime.allocation import on_cpu
from trustream_core.runtime.loops import (
    MAX_BATCH,
    aligned,
    block_of,
    in_blocks,
    kernel,
    padded_batches,
)
from trustream_core.signs import loop, packing, paper
from trustream_core.signs.config import SignConfig

LINKS = 5_000_000


def run(trial: Trial) -> None:
    links = trial.links(LINKS).scan().collect()
    src, dst = np.split(pl.concat([links["src"], links["dst"]]).rank("dense").to_numpy(), 2)
    users = int(max(src.max(), dst.max()))
    sign = np.where(links["type"] == "trust", 1, -1).astype(np.int8)
    events = np.column_stack(loop.SignEvent(src, dst, sign, *[0 * src] * 3)).astype(np.uint32)
    spec, rank = loop.SignSpec(paper, SignConfig()), SignConfig().rank
    record, shared = loop.prior(spec)
    signs = loop.build(np.tile(packing.pack(record), (2 * (users + 1), 1)), packing.bundle(shared))
    factors = np.full((users + 1, 2, rank), paper.START_NORM / rank**0.5, np.float32)
    state = signs, on_cpu(aligned(MAX_BATCH, len(loop.ANSWER_FIELDS)))

    @kernel()
    def learn_batch(state: tuple[loop.SignState, Array], batch: Array, count: Array) -> Any:
        def learn_block(signs: loop.SignState, start: Array, size: Array) -> Any:
            return loop.run(spec, signs, block_of(batch, start), size)

        return in_blocks(learn_block, *state, count)

    def learn() -> None:
        nonlocal state
        for batch, count in padded_batches(events):
            state = learn_batch(state, batch, count)

    def ours() -> Figures:
        return with_rate(len(links), time_call(learn))

    def numba() -> Figures:
        from benchmarks.peers import numba_kernel  # only the benchmark group has numba

        return with_rate(len(links), time_call(numba_kernel.learn, factors, src, dst, sign))

    rows = trial.in_turns({"trustream": ours, "numba": numba}, warm_up=True)
    print_table(f"The paper's kernel: {len(links):,} links, {users:,} users", with_ratios(rows))
