"""People you may trust, in Python and on the command line."""

import json
import pickle
from unittest.mock import patch

import msgspec
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import trustream
from tests.support import about, batch, engine, events, link
from trustream.cli import app
from trustream.demo import Community
from trustream.lookups import suggestions, ties
from trustream.lookups.suggestions import suggest
from trustream.lookups.ties import TieIndex
from trustream_core.graph.kinds import Relation

IDS = ["ann", "bob", "7", "007", "李雷", "eve"]
TIES = st.lists(st.sampled_from(IDS), min_size=2, max_size=2, unique=True).map(
    lambda pair: link("follow", *pair)
)


def learned(*some):
    model = trustream.Model()
    model.apply(pl.DataFrame(some))
    return model


def mutuals(found):
    return {each.user: each.mutuals for each in found}


def two_steps_by_definition(live, user):
    pairs = [(src, dst) for src in IDS for dst in IDS if src != dst]
    stands = dict(
        zip(pairs, live.relations_between(*map(list, zip(*pairs, strict=True))), strict=True)
    )
    tied = {
        pair
        for pair, bits in stands.items()
        if bits & (Relation.TRUST | Relation.FOLLOW) and not bits & Relation.DISTRUST
    }
    free = [dst for dst in IDS if dst != user and not stands[user, dst]]
    counts = {dst: sum({(user, via), (via, dst)} <= tied for via in IDS) for dst in free}
    return {dst: count for dst, count in counts.items() if count}


@given(st.lists(TIES | events(st.sampled_from(IDS)), min_size=15, max_size=40), st.integers(1, 14))
def test_an_index_of_any_age_gives_exactly_the_users_two_steps_away(stream, cut):
    live = engine()
    live.apply(batch(stream[:cut]))
    index = TieIndex(live.view())
    live.apply(later := batch(stream[cut:]))
    with patch.object(ties, "SORT_ROWS", 4):
        for some in later.iter_slices(3):
            index.add_events(some)
    for user in IDS:
        found, expected = suggest(index, live, user), two_steps_by_definition(live, user)
        names = [each.user for each in found]
        if expected:
            assert mutuals(found) == expected
        else:
            assert not any(mutuals(found).values())
            assert live.knows(names).all() and user not in names
            assert not live.relations_between([user] * len(names), names).any()


def test_events_count_at_once_without_a_new_index():
    model = trustream.Model()
    model.apply(Community(80).links(1500))
    model.suggest("u1")
    with patch.object(model.engine, "view", side_effect=AssertionError):
        model.apply(pl.DataFrame([link("follow", "new", "via"), link("trust", "via", "far")]))
        (found,) = model.suggest("new")
        assert msgspec.structs.astuple(found) == ("far", model.predict("new", "far").p_trust, 1)
        model.apply(pl.DataFrame([about("forget", "far")]))
        assert "far" not in mutuals(model.suggest("new"))


def test_a_follow_counts_once_the_distrust_beside_it_is_retracted():
    live = engine()
    follows = [link("follow", "me", "via"), link("follow", "via", "far")]
    live.apply(batch([*follows, link("distrust", "me", "via")]))
    index = TieIndex(live.view())
    assert not any(mutuals(suggest(index, live, "me")).values())
    live.apply(later := batch([link("retract", "me", "via")]))
    index.add_events(later)
    assert mutuals(suggest(index, live, "me")) == {"far": 1}


def test_no_answer_depends_on_who_asked_before():
    live = engine()
    index, crowd = TieIndex(live.view()), [f"n{n}" for n in range(2 * suggestions.SHORTLIST)]
    follows = [link("follow", "me", "hub"), link("follow", "other", "aside")]
    follows += [link("follow", "hub", user) for user in crowd]
    follows += [link("follow", "aside", user) for user in reversed(crowd)]
    live.apply(later := batch(follows))
    untouched = TieIndex(engine().view())
    for each in index, untouched:
        each.add_events(later)
    suggest(index, live, "other")
    assert suggest(index, live, "me") == suggest(untouched, live, "me")


def test_a_pickled_model_suggests_the_same_in_another_process():
    model = learned(link("follow", "me", "via"), link("follow", "via", "far"))
    before, pickled = model.suggest("me"), pickle.dumps(model)
    with patch.object(ties, "HASH_SEED", 1):
        assert pickle.loads(pickled).suggest("me") == before


def test_more_mutuals_a_link_back_and_a_good_reputation_each_rank_higher():
    def first(*more):
        paths = [link("follow", "me", "via"), *(link("follow", "via", end) for end in "ab")]
        # Later users, so that those above are equally old.
        crowd = [link("follow", f"x{n}", f"y{n}") for n in range(20)]
        return learned(*paths, *more, *crowd).suggest("me")[0].user

    for best, other in ("ab", "ba"):
        assert first(link("follow", "me", "via2"), link("follow", "via2", best)) == best
        assert first(link("follow", best, "me")) == best
        assert first(*(link("distrust", f"critic{n}", other) for n in range(5))) == best


def test_a_new_user_gets_those_who_are_popular():
    fans = [link("trust", f"fan{n}", star) for n in range(9) for star in ("star", "gone")]
    model = learned(link("trust", "old", "plain"), *fans, about("forget", "gone"))
    assert list(mutuals(model.suggest("new")).items()) == [("star", 0), ("plain", 0)]
    assert list(mutuals(model.suggest("fan0"))) == ["plain"]
    assert trustream.Model().suggest("anyone") == []


def test_the_work_on_hubs_is_bounded():
    crowd = pl.select(pl.format("u{}", pl.int_range(60_000))).to_series()
    follows = [
        pl.DataFrame({"src": "hub", "dst": crowd}),
        pl.DataFrame({"src": crowd, "dst": "star"}),
        pl.DataFrame({"src": ["me"], "dst": ["hub"]}),
    ]
    model = trustream.Model()
    model.apply(pl.concat(follows), edge_type="follow")
    with (
        patch.object(
            model.engine, "relations_between", wraps=model.engine.relations_between
        ) as between,
        patch.object(model.engine, "predict_pairs", wraps=model.engine.predict_pairs) as ask,
    ):
        assert len(model.suggest("me", 25)) == 25
        assert mutuals(model.suggest("hub")) == {"star": suggestions.MAX_TIES}
    assert sum(len(call.args[0]) for call in between.mock_calls + ask.mock_calls) < 3000


def test_what_cannot_be_answered_is_refused():
    with pytest.raises(trustream.UsageError, match="limit must be from 1 to 100"):
        trustream.Model().suggest("ann", 0)
    result = trustream.replay(Community(80).links(50), preset="paper", profiles=False)
    with pytest.raises(trustream.UsageError, match="keeps none"):
        result.model.suggest("u1")


def test_the_command_answers_as_the_model_does(tmp_path, monkeypatch):
    monkeypatch.setattr("trustream.compilation.use_cache", lambda: None)
    model = learned(
        link("trust", "7", "via"), link("follow", "via", "[b]李"), link("trust", "via", "8")
    )
    model.save(tmp_path)
    command = ["suggest", "7", f"--state={tmp_path}"]
    printed = json.loads(CliRunner().invoke(app, [*command, "--json", "--limit=1"]).stdout)
    assert printed == msgspec.to_builtins(model.suggest(7)[:1])
    assert "[b]李" in CliRunner().invoke(app, command).stdout
