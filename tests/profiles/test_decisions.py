import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import csr_array
from sklearn.metrics import f1_score, fbeta_score

from trustream_core.fscore import f_score
from trustream_core.profiles import decide

SHAPE = (6, 40)
score_tables = arrays(
    np.float32, SHAPE, elements=st.integers(0, 63).map(lambda n: (2 * n + 1) / 128)
)


@given(score_tables, st.lists(st.integers(1, 39), unique=True).map(sorted))
def test_any_cut_of_the_labels_into_blocks_gives_the_same_ranking(scores, cuts):
    ranking = decide.rank(np.split(scores, cuts, axis=1), len(scores), 3, exclusive=True)
    best = np.argsort(-scores, axis=1, kind="stable")[:, : decide.MOST_DECIDED]
    shares = scores / scores.sum(axis=1, keepdims=True)
    assert (ranking.labels == best).all()
    np.testing.assert_allclose(ranking.scores, np.take_along_axis(shares, best, 1), rtol=1e-5)


@given(score_tables, arrays(bool, SHAPE).filter(np.any))
def test_no_threshold_beats_the_tuned_one(scores, wanted):
    ranking, truth = decide.rank([scores], len(scores), 3), csr_array(wanted.astype(np.float32))
    tuned = decide.above(ranking, decide.tuned_threshold(ranking, truth))
    decided = np.zeros(SHAPE, bool)
    np.put_along_axis(decided, tuned.labels, tuned.decided, axis=1)
    best = max(decide.micro_f1(decide.above(ranking, cut / 100), truth) for cut in range(101))
    assert f1_score(wanted, decided, average="micro") >= best - decide.TOLERANCE


def test_a_threshold_moves_only_for_a_real_gain():
    ranking = decide.rank([np.array([[0.9, 0.6, 0.2]], np.float32)], 1, 3)
    truth = csr_array([[1.0, 1, 0]])
    assert decide.tuned_threshold(ranking, truth, previous=0.25) == 0.25
    assert 0.3 < decide.tuned_threshold(ranking, truth, previous=0.1) < 0.5


@given(arrays(bool, (2, 9)), st.sampled_from([0.5, 1.0, 2.0]))
def test_the_f_score_is_scikit_learns_in_numpy_and_in_jax(cases, beta):
    true, decided = cases
    counts = np.sum([true & decided, true & ~decided, ~true & decided], axis=1)
    expected = pytest.approx(fbeta_score(true, decided, beta=beta, zero_division=0))
    assert f_score(*counts, beta) == expected
    assert float(f_score(*jnp.asarray(counts), beta)) == expected
