"""The program that XLA makes of the engine's loops, and the numbers that they make of ids."""

import re
import zlib

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import engine
from trustream_core.graph import hashing
from trustream_core.graph.ids import Ids
from trustream_core.graph.kinds import MAX_ID_BYTES
from trustream_core.runtime.loops import BLOCK

SEEDS = jax.jit(jax.vmap(hashing.seed, (None, 0, None)))


PROGRAMS = {
    "users and links": lambda: engine()._graph._resolve,
    "default": lambda: engine()._signs._predict_and_update,
    "paper": lambda: engine("paper")._signs._predict_and_update,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_loops_are_one_kernel_that_copies_no_table(name):
    program = PROGRAMS[name]().as_text()
    entry = program[program.index("\nENTRY") :]
    assert 'xla_cpu_small_call="true"' in entry
    assert " while(" not in entry

    # A copy of blank rows is made once for a block, and not for each event.
    found = re.findall(
        r"= \w+\[(\d+)([\d,]*)\]\S* (copy|dynamic-update-slice)\((?!%\w*broadcast)", program
    )
    # The threshold's histogram is a vector as long as a block, and is copied when it moves.
    large = {operation for rows, axes, operation in found if int(rows) >= (BLOCK if axes else 2048)}
    assert large == {"dynamic-update-slice"}


@given(st.lists(st.text(max_size=MAX_ID_BYTES // 4), min_size=8, max_size=8))
def test_a_seed_is_the_crc_of_the_id(ids):
    buffer = hashing.IdBuffer.blank(len(ids))
    buffer.fill(Ids.of(ids))
    seeds = SEEDS(buffer, np.arange(len(ids), dtype=np.uint32), True)
    assert seeds.tolist() == [zlib.crc32(each.encode()) for each in ids]


def test_ids_that_differ_in_one_byte_or_in_length_alone_have_different_keys():
    longest = "a" * MAX_ID_BYTES
    changed = [f"{longest[:at]}b{longest[at + 1 :]}" for at in range(MAX_ID_BYTES)]
    ids = [longest, *changed, *("\0" * length for length in range(MAX_ID_BYTES + 1))]
    keys = hashing.keys(hashing.new_secret(), [Ids.of(ids), Ids.of(ids[::-1])])
    assert len(np.unique(keys, axis=0)) == len(ids)
