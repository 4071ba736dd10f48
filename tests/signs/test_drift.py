"""What counts as a rise in the errors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from trustream.observe.drift import Drift


def errors(*rates, each=20_000):
    chances = np.repeat(rates, each)
    return (np.random.default_rng(0).random(len(chances)) < chances).astype(np.float32)


def marks(values, seq=None, cuts=()):
    drift, seq = Drift(), np.arange(len(values)) if seq is None else seq
    for part in zip(np.split(values, cuts), np.split(seq, cuts), strict=True):
        drift.update(*part)
    return drift.marks


@pytest.mark.parametrize("step", [1, 2, 4])
def test_a_rise_is_marked_once_however_many_queries_lie_between_the_links(step):
    (mark,) = marks(errors(0.1, 0.3), np.arange(40_000) * step + 1)
    assert 20_000 < mark / step < 22_000


def test_a_steady_error_or_a_fall_is_no_drift():
    assert marks(errors(0.2, each=3_000_000)) == marks(errors(0.3, 0.1)) == []


@given(st.lists(st.integers(0, 40_000), max_size=8))
def test_any_cut_gives_the_same_marks(cuts):
    assert marks(errors(0.1, 0.3), cuts=sorted(cuts)) == marks(errors(0.1, 0.3))
