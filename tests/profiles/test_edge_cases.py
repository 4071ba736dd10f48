"""Odd platforms give a sensible result, and never a crash or a NaN."""

import numpy as np
import pytest

from tests.profiles.graphs import PRESETS, TOPICS, accuracy, embeddings, planted, refreshed

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
each_preset = pytest.mark.parametrize("preset", PRESETS)


def checked(users, pairs=(), preset="default", **options):
    result = refreshed(users, pairs, preset, **options)
    profiles = list(result.records())
    assert len(profiles) == len(users)
    assert np.isfinite(embeddings(result)).all()
    assert np.isfinite(result.label_vectors).all()
    for profile in profiles:
        assert all(0 <= score <= 1 for score in profile.scores.values())
        assert set(profile.labels) <= set(profile.scores)
        assert bool(profile.labels) == bool(result.labels)
    return result


@each_preset
@pytest.mark.parametrize(
    "users", [[], [{}], [{"labels": ["art"]}], [{"text": "hi"}, {"text": "!"}]]
)
def test_hardly_any_users(users, preset):
    assert checked(users, preset=preset).f1 is None


@each_preset
def test_without_labels_embeddings_still_follow_the_graph(preset):
    users, pairs, _ = planted(labelled=0)
    result = checked(users, pairs, preset)
    cosines = embeddings(result) @ embeddings(result).T - 2 * np.eye(len(users))
    assert np.mean(cosines.argmax(axis=1) % 3 == np.arange(len(users)) % 3) > 0.7
    assert (result.f1, result.label_embeddings, result.profile("0").scores) == (None, {}, {})


@each_preset
def test_one_label_is_everyones(preset):
    _, pairs, _ = planted()
    result = checked([{"labels": ["art"]}] * 30 + [{}] * 270, pairs, preset)
    assert result.profile("299").scores == {"art": 1.0}


@pytest.mark.parametrize("labelled", [3, 6, 12])
def test_a_few_users_a_label_are_enough(labelled):
    users, pairs, truth = planted(labelled=labelled, homophily=0.97)
    assert accuracy(checked(users, pairs), truth) > 0.85


def test_a_label_with_one_user_reaches_that_users_neighbours():
    users, pairs, truth = planted()
    clique = [(a, b) for a in range(300, 305) for b in range(300, a)]
    result = checked([*users, {"labels": ["chess"]}, *[{}] * 4], [*pairs, *clique, (300, 0)])
    assert result.profile("304").labels == ["chess"]
    assert accuracy(result, truth) > 0.95


def test_a_thousand_labels():
    users = [{"labels": [f"club{user % 1000}"]} if user < 2000 else {} for user in range(3000)]
    pairs = [(user, (user + 1000) % 3000) for user in range(3000)]
    result = checked(users, pairs)
    assert accuracy(result, {str(2000 + club): [f"club{club}"] for club in range(1000)}) > 0.99
    assert len(result.profile("2999").scores) == 12


@each_preset
def test_without_links_content_decides(preset):
    users, _, truth = planted()
    users = [user | {"text": f"I love {TOPICS[at % 3]} {at}"} for at, user in enumerate(users)]
    assert accuracy(checked(users, preset=preset), truth) > 0.95


@pytest.mark.parametrize("linked", [True, False])
def test_isolated_users_get_the_commonest_label(linked):
    users, pairs, _ = planted()
    result = checked([*users, *[{"labels": ["food"]}] * 60, {}], pairs if linked else ())
    assert result.profile("360").labels == ["food"]


@each_preset
def test_content_on_only_some_users(preset):
    users, pairs, truth = planted()
    for at in range(0, 300, 4):
        users[at] |= {"name": f"{TOPICS[at % 3]} fan"}
        users[at + 1] |= {"vector": np.eye(3)[(at + 1) % 3].tolist()}
    assert accuracy(checked(users, pairs, preset), truth) > 0.9


def test_vectors_of_another_length_are_ignored_with_a_warning(caplog):
    users, _, truth = planted()
    users = [user | {"vector": np.eye(3)[at % 3].tolist()} for at, user in enumerate(users)]
    odd = [[1.0], [1.0] * 9, [], [np.nan, np.inf, None], [3e38, -3e38, 0.0]]
    assert accuracy(checked([*users, *({"vector": vector} for vector in odd)]), truth) == 1
    assert "Ignoring 2 vectors whose length is not the usual 3" in caplog.text


def test_a_vectors_magnitude_counts():
    users, _, truth = planted()
    users = [user | {"vector": [1000.0 + at % 3]} for at, user in enumerate(users)]
    assert accuracy(checked(users), truth) == 1


def test_chinese_text_needs_no_spaces():
    random = np.random.default_rng(0)
    words = [["绘画", "音乐", "雕塑"], ["火锅", "烹饪", "饺子"], ["跑步", "足球", "游泳"]]
    users, _, truth = planted()
    for at, user in enumerate(users):
        before, after = ("".join(map(chr, random.integers(0x4E00, 0x4F00, 4))) for _ in range(2))
        user["text"] = before + "".join(random.choice(words[at % 3], 2)) + after
    assert accuracy(checked(users), truth) > 0.95


@each_preset
def test_a_hub_that_everyone_follows_does_not_decide_for_them(preset):
    users, pairs, truth = planted()
    fans = 5_000
    hub = [(0, fan) for fan in range(1, 300 + fans)]
    assert accuracy(checked([*users, *[{}] * fans], [*pairs, *hub], preset), truth) > 0.9
