"""The sparse, compiled code equals dense references that are written from the equations."""

from itertools import permutations

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.linear_model import Ridge

from tests.profiles.graphs import graph_of, planted, view_of
from trustream.refresh import refresh
from trustream.settings import Settings
from trustream_core.profiles import features, gcn, gcn_ia
from trustream_core.profiles.base_learners import narrow_ridge, wide_ridge
from trustream_core.profiles.features import graph_operators
from trustream_core.profiles.gcn import LabelEdges, sample_of
from trustream_core.profiles.matrices import association_matrix, normalised_associations
from trustream_core.profiles.training import random_weights

USERS = [
    {"labels": ["a", "b"], "text": "red fox"},
    {"labels": ["b"], "text": "red hen"},
    {"labels": ["a", "b", "c"], "text": "blue fox"},
    {"text": "blue jay"},
    {},
    {"text": "grey hen"},
]
PAIRS = [(0, 1), (0, 3), (1, 2), (2, 3), (3, 4)]
EXTRA = [["b", "c"]]


def dense_associations(sets, count):
    together = np.zeros((count, count))
    for labels in sets:
        for pair in permutations(labels, 2):
            together[pair] += 1
    return together / max(together.sum(), 1)


def indicator(sets, count):
    rows = [[label in labels for label in range(count)] for labels in sets]
    return csr_array(np.array(rows, np.float32).reshape(-1, count))


def dense_adjacency(inputs):
    """Â of USERS and their three labels."""
    sets, edges = [[0, 1], [1], [0, 1, 2]], np.zeros((9, 9))
    for i, j in PAIRS:
        edges[i, j] = (1 + inputs[i] @ inputs[j]) / 2
    edges[:3, 6:] = indicator(sets, 3).toarray()
    edges += edges.T + np.eye(9)
    edges[6:, 6:] += dense_associations([*sets, [1, 2]], 3)
    root = np.diag(edges.sum(axis=1) ** -0.5)
    return root @ edges @ root


label_sets = st.lists(st.sets(st.integers(0, 4)), max_size=8)


@given(label_sets, label_sets)
def test_the_association_matrix_counts_pairs(own, supplied):
    found = association_matrix(indicator(own, 5), indicator(supplied, 5))
    assert_allclose(found.toarray(), dense_associations(own + supplied, 5), rtol=1e-6)


def test_many_users_do_not_outweigh_the_operators_associations():
    found = normalised_associations(indicator([{0, 1}] * 1000, 4), indicator([{0, 2}], 4)).toarray()
    assert_allclose(found[[0, 3]], [[0, 0.5, 0.5, 0], [0, 0, 0, 0]])


def test_the_paper_presets_scores_are_the_papers_formula():
    result = refresh(view_of(USERS, PAIRS), Settings(preset="paper"), EXTRA)
    inputs = features.node_features(graph_of(USERS, PAIRS))
    first, second = result.weights["first.paper"], result.weights["label_out.paper"].T
    adjacency = dense_adjacency(inputs)
    expected = softmax(adjacency @ np.maximum(adjacency @ inputs @ first, 0) @ second, axis=1)
    for user in (3, 4, 5):
        profile = result.profile(str(user))
        assert_allclose([profile.scores[label] for label in "abc"], expected[user], rtol=2e-3)
        assert profile.labels == ["abc"[expected[user].argmax()]]


@pytest.mark.parametrize("hidden", [2, 8], ids=["narrower than the labels", "wider"])
def test_gradients_are_those_of_the_papers_loss(hidden):
    shown = graph_of(USERS, PAIRS)
    inputs = features.node_features(shown)
    adjacency = dense_adjacency(inputs).astype(np.float32)
    targets = np.array([[1 / 2, 1 / 2, 0], [0, 1, 0], [1 / 3, 1 / 3, 1 / 3]])

    def papers_loss(weights):
        first, second = weights["first"], weights["label_out"].T
        z = jax.nn.softmax(adjacency @ jax.nn.relu(adjacency @ inputs @ first) @ second)
        decay = gcn_ia.DECAY * (jnp.sum(first**2) + jnp.sum(second**2))
        return -jnp.sum(targets * jnp.log(z[:3])) / 3 + decay

    weights = gcn_ia.initial_weights(inputs.shape[1], hidden, 3)
    batch = gcn_ia.batch_of(csr_array(adjacency), inputs, shown)
    found = jax.jit(jax.grad(gcn_ia.loss))(weights, batch)
    for name, expected in jax.jit(jax.grad(papers_loss))(weights).items():
        assert np.abs(expected).max() > 1e-4
        assert_allclose(found[name], expected, atol=1e-6)


def test_the_default_gcn_follows_its_formula_in_training_and_after():
    """Every degree here divides the number of sampled neighbours, so sampling is exact."""
    shown = graph_of(USERS, PAIRS)
    operators, edges = (
        graph_operators(shown),
        LabelEdges(shown.labels, normalised_associations(shown.labels)),
    )
    shapes = {
        name: (0.5, value.shape) for name, value in gcn.initial_weights(operators, shown, 7).items()
    }
    w = random_weights(**shapes)

    links, own = shown.links.toarray(), np.hstack(operators.features)
    mean = links / np.maximum(links.sum(axis=1, keepdims=True), 1)
    x, y = np.hstack([own, mean @ own]), shown.labels @ (np.eye(3) + edges.associations.toarray())
    near = mean @ np.maximum(x @ w["near"] + y @ w["label_in"] + w["near_bias"], 0)
    z = np.hstack([np.maximum(x @ w["own"] + w["own_bias"], 0), near])

    assert_allclose(gcn.whole_layer(operators, edges, w), z, atol=1e-5)
    sample = sample_of(operators, edges, np.arange(6), np.random.default_rng(0))
    assert_allclose(jax.jit(gcn.sampled_layer)(w, sample), z, atol=1e-5)


def test_ridge_regressions_agree_with_scikit_learn():
    random, labelled = np.random.default_rng(0), np.arange(0, 400, 2)
    inputs = random.normal(size=(400, 6)).astype(np.float32) / 3
    targets = (inputs @ random.normal(size=(6, 2)))[labelled].astype(np.float32)
    targets -= targets.mean(axis=0)

    expected = Ridge(20.0, fit_intercept=False).fit(inputs[labelled], targets).predict(inputs)
    assert_allclose(wide_ridge([inputs], labelled, 20.0)(targets), expected, atol=0.1)

    regress = narrow_ridge(lambda rows: inputs[rows], 400, labelled)
    expected = Ridge(1e-3).fit(inputs[labelled], targets).predict(inputs)
    assert_allclose(regress(targets), expected, atol=0.05)
    noise = random.normal(size=(200, 50)).astype(np.float32)
    assert np.abs(regress(noise - noise.mean(axis=0))).mean() < 0.03


def test_the_spectral_embedding_barely_moves_with_one_link():
    users, pairs, _ = planted()
    before, after = (
        graph_operators(graph_of(users, links)).features[0] for links in (pairs, pairs[1:])
    )
    assert np.median((before * after).sum(axis=1)) > 0.99
