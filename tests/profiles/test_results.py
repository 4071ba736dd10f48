"""What the rest of the system does with a refresh."""

import json
import subprocess
import sys
from dataclasses import replace

import msgspec
import pytest

from tests.profiles.graphs import planted, refreshed, view_of
from trustream.records import Profile
from trustream.refresh import Refresh, changed_profiles, fingerprint, profile_frame
from trustream.settings import Settings
from trustream_core.graph.kinds import Relation

ANN = Profile("ann", ["a", "b"], {"a": 0.8, "b": 0.6, "c": 0.05}, False, [1.0, 0.0], 1)


@pytest.fixture(scope="module")
def result():
    users, pairs, _ = planted()
    users[1] = {"user": "秘密", "labels": ["sport", "art", "sport"]}
    return refreshed(users, pairs, top_scores=1)


def test_scores_hold_every_decided_label_and_the_best(result):
    given = result.profile("秘密")
    assert (given.given, given.labels) == (True, ["sport", "art"])
    assert given.scores == {"sport": 1, "art": 1}
    assert all(list(profile.scores) == profile.labels for profile in result.records())
    assert len(msgspec.json.encode(result.profile("299"))) < 600
    assert result.profile("nobody") is None


def test_a_restored_refresh_gives_the_same_warm_start(result):
    state = result.export()
    restored = Refresh.restore(replace(state, facts=json.loads(json.dumps(state.facts))))
    users, pairs, _ = planted()
    assert all(array.dtype != object for array in state.arrays.values())
    warm, again = (refreshed(users, pairs, previous=each) for each in (result, restored))
    assert warm.profiles.equals(again.profiles)


def test_erasure_leaves_no_row_of_the_user(result):
    state = result.without(["秘密", "nobody"]).export()
    assert state.frames["profiles"].height == 299
    assert "秘密" not in state.frames["profiles"].write_json() + str(state.facts)
    assert all(len(array) != 300 for array in state.arrays.values())


@pytest.mark.parametrize("module", ["trustream.refresh", "trustream.observe.scores"])
def test_light_modules_import_no_training_library(module):
    code = f"import sys, {module}; sys.exit(any(map(sys.modules.get, sys.argv[1:])))"
    subprocess.run([sys.executable, "-c", code, "jax", "optax", "scipy", "sklearn"], check=True)


@pytest.mark.parametrize(
    ("change", "worse"),
    [
        ({"f1": 0.7}, True),
        ({"f1": 0.88}, False),
        ({"f1": 0.7, "validated": 10}, False),
        ({"f1": 0.7, "labels": ["art", "chess", "food", "sport"]}, False),
        ({"f1": 0.7, "recipe": "other settings"}, False),
        ({"f1": None}, False),
    ],
)
def test_only_a_clear_drop_on_the_same_task_is_held_back(result, change, worse):
    previous = replace(result, f1=0.9, validated=1000)
    assert replace(previous, **change).is_clearly_worse_than(previous) is worse


def test_a_lasting_drop_is_published_in_the_end(result):
    previous, worse = replace(result, f1=0.9), replace(result, f1=0.3)
    assert worse.is_clearly_worse_than(previous.after_holding_back())
    assert not worse.is_clearly_worse_than(previous.after_holding_back().after_holding_back())


@pytest.mark.parametrize(
    ("change", "published"),
    [
        ({"refresh": 2, "labels": ["b", "a"], "embedding": [0.995, 0.1]}, False),
        ({"scores": {"a": 0.75, "b": 0.62, "d": 0.06}}, False),
        ({"scores": {"a": 0.6, "b": 0.6}}, True),
        ({"scores": ANN.scores | {"d": 0.3}}, True),
        ({"labels": ["a"]}, True),
        ({"given": True}, True),
        ({"embedding": [0.8, 0.6]}, True),
        ({"embedding": [1.0, 0.0, 0.0]}, True),
        ({"user": "newcomer"}, True),
    ],
)
def test_only_real_changes_are_published(change, published):
    bob = Profile("bob", [], {}, False, [0.0, 1.0], 1)
    ann = msgspec.structs.replace(ANN, **change)
    changed = changed_profiles(profile_frame([bob, ann]), profile_frame([ANN, bob]))
    assert changed["user"].to_list() == [ann.user] * published


def test_the_fingerprint_follows_what_profiles_depend_on():
    users, settings = [{"text": "a", "vector": [1, 2]}, {"labels": ["x"]}, {}], Settings()
    view = view_of(users, [(0, 1), (1, 2)])
    changes = [{"name": "n"}, {"text": "b"}, {"vector": [1, 3]}, {"labels": ["x"]}, {"user": "u"}]
    prints = [
        fingerprint(view, settings),
        fingerprint(view, settings, [["x", "y"]]),
        fingerprint(view, Settings(preset="paper")),
        fingerprint(view, Settings(profiles={"top_scores": 3})),
        fingerprint(view_of(users, [(0, 1)]), settings),
        *(
            fingerprint(view_of([users[0] | change, *users[1:]], view.pairs), settings)
            for change in changes
        ),
    ]
    assert len(set(prints)) == len(prints)

    view.relations[1] = Relation.DISTRUST
    assert fingerprint(view, Settings(signs={"rank": 3})) == prints[4]
