"""What the default model learns, and what it must not."""

import numpy as np
import pytest

from tests.profiles.graphs import (
    PRESETS,
    TOPICS,
    accuracy,
    embeddings,
    graph_of,
    planted,
    refreshed,
)
from trustream.refresh import changed_profiles
from trustream_core.profiles import stacking
from trustream_core.profiles.data import FOLDS


@pytest.fixture(scope="module", params=PRESETS)
def first(request):
    users, pairs, _ = planted()
    return request.param, refreshed(users, pairs, request.param)


def test_nearest_neighbours_and_nearest_labels_are_the_users_own(first):
    _, result = first
    vectors, topics = embeddings(result), np.arange(300) % 3
    nearest = (vectors @ vectors.T - 2 * np.eye(300)).argmax(axis=1)
    labels = np.array([result.label_embeddings[topic] for topic in TOPICS])
    assert np.mean(topics[nearest] == topics) > 0.9
    assert np.mean((vectors @ labels.T).argmax(axis=1) == topics) > 0.9


def test_the_same_input_gives_the_same_profiles_cold_or_warm(first):
    preset, result = first
    users, pairs, _ = planted()
    assert refreshed(users, pairs, preset).profiles.equals(result.profiles)
    again = refreshed(users, pairs, preset, previous=result)
    assert again.profiles["scores"].equals(result.profiles["scores"])
    assert changed_profiles(again.profiles, result.profiles).is_empty()
    assert again.profile("0").refresh == again.number == 2


def test_newcomers_with_a_new_label_leave_other_embeddings_in_place(first):
    preset, before = first
    users, pairs, truth = planted()
    newcomers = [{"labels": ["chess"]}] * 10 + [{}] * 20
    among = 300 + np.random.default_rng(0).integers(30, size=(120, 2))
    after = refreshed([*users, *newcomers], [*pairs, *among], preset, previous=before)
    cosines = (embeddings(after)[:300] * embeddings(before)).sum(axis=1)
    assert np.quantile(cosines, 0.05) > 0.9
    assert accuracy(after, truth | {str(user): ["chess"] for user in range(300, 330)}) > 0.9
    assert not after.is_clearly_worse_than(before)


def test_a_warm_start_unlearns_labels_that_changed_hands_or_went(first):
    preset, before = first
    users, pairs, truth = planted()
    renamed = {"art": "sport", "food": "art", "sport": "travel"}
    users = [{"labels": [renamed[label] for label in user.get("labels", [])]} for user in users]
    after = refreshed(users, pairs, preset, previous=before)
    assert accuracy(after, {user: [renamed[label]] for user, (label,) in truth.items()}) > 0.9


def test_other_settings_start_afresh(first):
    users, pairs, _ = planted()
    after = refreshed(users, pairs, first[0], previous=first[1], embedding_size=5, top_scores=0)
    profile = after.profile("299")
    assert (len(profile.embedding), list(profile.scores)) == (5, profile.labels)


@pytest.mark.parametrize("preset", PRESETS)
def test_validation_finds_no_signal_in_random_labels(preset):
    """Every user has words of their own, so a model that saw their label could recite it."""
    random = np.random.default_rng(1)
    users = [{"labels": [random.choice(TOPICS)], "text": random.bytes(8).hex()} for _ in range(450)]
    cold = refreshed(users, planted(450)[1], preset)
    assert cold.f1 < 0.5
    assert refreshed(users[:390], planted(390)[1], preset, previous=cold).f1 < 0.5


def test_no_base_score_of_a_hidden_user_depends_on_their_labels(monkeypatch):
    seen, fit = [], stacking.fit
    monkeypatch.setattr(stacking, "fit", lambda meta, *rest: seen.append(meta) or fit(meta, *rest))
    users, pairs, _ = planted()
    users = [user | {"text": f"hello {at}", "vector": [at % 7, 1]} for at, user in enumerate(users)]
    refreshed(users, pairs)
    users[0] = users[0] | {"labels": ["food", "sport"]}
    refreshed(users, pairs)
    untouched = (np.array(seen[0].scores) == np.array(seen[1].scores)).all(axis=(0, 2))
    # The other folds do see the change, so what is left is exactly one fold.
    assert untouched.sum() == len(fold_of(0, users, pairs))


def fold_of(user, users, pairs):
    folds = map(graph_of(users, pairs).fold, range(FOLDS))
    return next(fold for fold in folds if user in fold)


def test_users_with_several_interests_get_them_all():
    users, pairs, truth = planted()
    for user in range(0, 300, 3):
        truth[str(user)].append("museums")
    result = refreshed(users, pairs)
    assert result.profile("0").labels == ["art", "museums"]
    assert accuracy(result, truth) > 0.9


def test_it_learns_when_links_join_different_labels():
    users, pairs, truth = planted(labelled=150, homophily=1)
    pairs = pairs[pairs[:, 0] % 3 < 2]
    pairs[:, 1] += 1 - 2 * (pairs[:, 1] % 3)
    assert accuracy(refreshed(users, pairs), truth) > 0.95


def test_a_supplied_association_raises_the_associated_label():
    users, pairs, _ = planted(labelled=9)
    users += [{"labels": ["museums"]}]

    def museums_for_art_lovers(associations):
        result = refreshed(users, pairs, associations=associations)
        return np.mean([result.profile(str(user)).scores["museums"] for user in range(9, 300, 3)])

    assert museums_for_art_lovers(
        [["art", "museums", "unheard of"]]
    ) > 1.1 * museums_for_art_lovers([])
