"""The programs that XLA makes of the per-event loops."""

import re

import numpy as np
import pytest

from trustream_core import directory, links
from trustream_core.blocks import BLOCK
from trustream_core.signs import default, loop, paper
from trustream_core.signs.config import SignConfig

ONE = np.uint32(1)


def events(columns):
    return np.zeros((BLOCK, columns), np.uint32)


def signs(model):
    learner = loop.Learner(model, SignConfig())
    return loop._run.lower(learner, loop.build(*loop.prior(learner)), events(5), ONE)


PROGRAMS = {
    "paper": lambda: signs(paper),
    "default": lambda: signs(default),
    "users": lambda: directory._resolve.lower(
        directory.build(events(3)[:0]).contents, events(7), ONE, ONE
    ),
    "links": lambda: links._apply.lower(
        links.build(events(2)[:0], events(2)[:0], 0).contents, events(3), ONE, ONE
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_loop_is_one_kernel_that_copies_no_table(name):
    program = PROGRAMS[name]().compile().as_text()
    entry = program[program.index("\nENTRY") :]
    assert 'xla_cpu_small_call="true"' in entry
    assert " while(" not in entry

    shapes = re.findall(r"= \w+\[([\d,]+)\]\S* (copy|dynamic-update-slice)\(", program)
    large = {operation for shape, operation in shapes if int(shape.split(",")[0]) >= BLOCK}
    assert large == {"dynamic-update-slice"}
