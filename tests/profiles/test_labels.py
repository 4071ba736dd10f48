"""What a refresh keeps about each label."""

import json
from dataclasses import replace

import pytest

from tests.profiles.graphs import planted, refreshed
from trustream.engine.migrations import in_present_format
from trustream.refresh import Refresh


@pytest.fixture(scope="module")
def result():
    users, pairs, _ = planted()
    users[1] = {"user": "ann", "labels": ["sport", "a rare illness"]}
    return refreshed(users, pairs)


def test_the_held_out_counts_add_up_to_the_f1(result):
    hits, decided, held = result.label_tally.T
    holders = result.profiles.filter(given=True)["labels"].explode().to_list()
    assert held.tolist() == [holders.count(label) for label in result.labels]
    assert hits[result.labels.index("a rare illness")] == 0
    assert 2 * hits.sum() / (decided.sum() + held.sum()) == result.f1


def test_a_label_goes_with_its_last_holder(result):
    def stored(refresh):
        state = refresh.export()
        return json.dumps(state.facts) + state.frames["profiles"].write_json()

    rest = result.without(["ann"])
    assert "illness" in stored(result.without(["2"]))
    assert "illness" not in stored(rest)
    assert (rest.label_embeddings["sport"] == result.label_embeddings["sport"]).all()
    arrays = rest.export().arrays
    assert [name for name in arrays if len(arrays[name]) == len(result.labels)] == []
    assert refreshed(*planted()[:2], previous=rest).f1 > result.f1 - 0.05


def test_a_refresh_that_was_stored_without_the_counts_opens(result):
    state = result.export()
    arrays = {name: array for name, array in state.arrays.items() if name != "label_tally"}
    older = Refresh.restore(in_present_format(replace(state, arrays=arrays), 0))
    assert older.without(["ann"]).labels == result.labels[1:]
    assert older.weights.keys() == result.weights.keys()
