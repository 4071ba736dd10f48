"""What each type of event does, against a plain model made of dictionaries."""

import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import PRESETS, about, batch, contents, engine, events, link
from trustream.demo import Community
from trustream.engine.clock import WINDOW
from trustream.engine.engine import ROUND
from trustream.errors import UsageError
from trustream_core.graph.kinds import Kind, Relation
from trustream_core.graph.links import RELATION_BITS


class Plain:
    def __init__(self):
        self.users, self.relations, self.forgotten, self.standing = {}, set(), {}, []
        self.dates = []

    def apply(self, event):
        type, time = event["type"], event.get("ts", math.nan)
        named = [event["user"]] if "user" in event else [event["src"], event["dst"]]
        if type in ("trust", "distrust", "query"):
            signs = [sign for sign in ("trust", "distrust") if (*named, sign) in self.relations]
            self.standing.append(signs[0] if signs else None)
        if type != "query" and "ts" in event:
            self.dates = [*(self.dates or [time] * WINDOW), time][-WINDOW:]
        if type == "forget":
            self.users.pop(named[0], None)
            self.relations = {r for r in self.relations if named[0] not in r[:2]}
            until = event.get("ts", max(self.dates, default=0))
            self.forgotten[named[0]] = max(self.forgotten.get(named[0], 0), until)
        elif type != "query" and not any(time <= self.forgotten.get(user, 0) for user in named):
            self._learn(type, named, event)

    def _learn(self, type, named, event):
        if type in ("trust", "distrust", "retract"):
            self.relations -= {(*named, "trust"), (*named, "distrust")}
        if type == "unfollow":
            self.relations.discard((*named, "follow"))
        if type in ("unfollow", "retract"):
            return
        for user in named:
            self.users.setdefault(user, dict.fromkeys(["name", "labels", "text", "vector"]))
        if type == "user":
            self.users[named[0]] |= {
                key: event[key] for key in self.users[named[0]] if key in event
            }
        else:
            self.relations.add((*named, type))


def relations_in(view):
    ids = view.users["user"].to_list()
    return {
        (ids[pair[side]], ids[pair[1 - side]], relation.name.lower())
        for pair, both in zip(view.pairs, view.relations, strict=True)
        for side in (0, 1)
        for relation in Relation(int(both[side]))
    }


def test_each_kind_has_an_effect_that_the_kernels_can_apply():
    assert list(Kind) == list(range(len(Kind))), "the kernels' tables go by position"
    for effect in (kind.effect for kind in Kind):
        # Only answered events reach the sign model, and row 0 must never learn.
        assert not effect.sign or (effect.is_answered and effect.creates_users)
        assert effect.is_link or not (effect.is_answered or effect.clears or effect.sets)


def test_the_relations_leave_a_link_enough_bits_for_the_most_users():
    with pytest.raises(UsageError, match=r"caps\.users"):
        engine(caps__users=(1 << 32 - RELATION_BITS) * 7 // 8)  # an eighth may await a sweep


@settings(max_examples=150)
@given(st.lists(events(), min_size=5, max_size=60))
def test_users_links_and_standing_signs_equal_the_plain_model(stream):
    ours, plain = engine(), Plain()
    predictions, refused = ours.apply(batch(stream))
    for event in stream:
        plain.apply(event)

    view = ours.view()
    assert [(row.pop("user"), row) for row in view.users.to_dicts()] == list(plain.users.items())
    assert relations_in(view) == plain.relations
    assert predictions["standing"].to_list() == plain.standing
    assert predictions["seq"].to_list() == list(range(len(plain.standing)))
    assert (ours.users, refused) == (len(plain.users), [])


@pytest.mark.parametrize("preset", PRESETS)
def test_a_query_changes_nothing_and_agrees_with_the_event_after_it(preset):
    ours = engine(preset)
    ours.apply(batch(Community(40).links(700)))
    before = contents(ours.export())

    queries = [link("query", "u1", "u2", ts=2e9), link("query", "stranger", "u2")] * 100
    answers = ours.apply(batch(queries)).predictions
    scored = ours.predict_frame(["u1"], ["u2"], [2e9])

    assert contents(ours.export())[1:] == before[1:]
    assert answers["actual"].null_count() == 200
    assert answers["src_seen"][1] == 0
    learned = ours.apply(batch([link("distrust", "u1", "u2", ts=2e9)])).predictions
    assert learned["p_trust"][0] == scored["p_trust"][0] == answers["p_trust"][-2]


def test_a_newcomers_first_link_gets_the_same_answer_as_a_look_up():
    ours = engine()
    looked_up = ours.predict_frame(["ann"], ["bob"])["p_trust"][0]
    assert ours.apply(batch([link("trust", "ann", "bob")])).predictions["p_trust"][0] == looked_up


def test_a_repeat_is_answered_but_not_learned():
    ours = engine()
    stream = (
        [link("trust", "a", "b")] * 3 + [link("retract", "a", "b")] + [link("trust", "a", "b")] * 2
    )
    predictions = ours.apply(batch(stream)).predictions
    assert predictions["standing"].to_list() == [None, "trust", "trust", None, "trust"]
    assert predictions["src_seen"].to_list() == [0, 1, 1, 1, 2]


def test_a_follow_is_never_a_trust_label():
    ours = engine()
    prior = ours.predict_frame(["a"], ["b"])["p_trust"][0]
    assert ours.apply(batch([link("follow", "a", "b")] * 50)).predictions.is_empty()
    assert ours.predict_frame(["x"], ["y"])["p_trust"][0] == prior
    assert ours.predict_frame(["a"], ["b"]).select("src_seen", "dst_seen").row(0) == (0, 0)


def test_a_forgotten_user_starts_afresh_only_with_a_later_event():
    ours = engine()
    stream = [
        link("distrust", "ann", "bob", ts=10),
        about("forget", "bob", ts=20),
        link("distrust", "eve", "bob", ts=15),
        link("trust", "ann", "bob", ts=30),
        link("query", "joe", "bob"),
    ]
    predictions = ours.apply(batch(stream)).predictions
    assert predictions["dst_seen"].to_list() == [0, 0, 0, 1]
    assert predictions["standing"][2] is None
    assert ours.view().users["user"].to_list() == ["ann", "bob"]


@pytest.mark.parametrize("dated", [{}, {"ts": 17e9}])
def test_a_forget_without_a_credible_time_takes_that_of_the_last_event(dated):
    ours = engine()
    ours.apply(batch([link("trust", "ann", "bob", ts=100), about("forget", "bob", **dated)]))
    ours.apply(batch([link("trust", "ann", "bob", ts=50)]))
    assert ours.users == 1
    ours.apply(batch([link("trust", "ann", "bob", ts=101)]))
    assert ours.users == 2


@pytest.mark.parametrize("time", [-5, 0, 1e300, 4e10])
def test_one_absurd_time_does_not_spoil_later_events(time):
    """In this stream, only the pause before a link tells its sign."""
    pauses = np.random.default_rng(0).choice([1, 100_000], 6000)
    times = (1e9 + np.cumsum(pauses)).tolist()
    times[1000] = time
    stream = [
        link("trust" if pause > 1 else "distrust", f"u{n}", "shop", ts=ts)
        for n, (pause, ts) in enumerate(zip(pauses, times, strict=True))
    ]
    later = engine().apply(batch(stream)).predictions[1002:]
    assert (later["predicted"] == later["actual"]).mean() > 0.99


def test_events_over_a_cap_are_refused_and_a_forget_makes_room():
    ours = engine(caps__users=3, caps__links=2, caps__labels=2)
    stream = [
        link("trust", "a", "b"),
        link("trust", "c", "d"),
        link("trust", "a", "c"),
        link("trust", "b", "c"),
        link("distrust", "b", "a"),
        about("user", "a", labels=["x", "y"]),
        about("user", "b", labels=["z"]),
        about("forget", "a"),
        about("user", "d", labels=["z"]),
    ]
    predictions, refused = ours.apply(batch(stream))
    reasons = [(fault.place, fault.reason) for fault in refused]
    assert reasons == [(1, "too_many_users"), (3, "too_many_links"), (6, "too_many_labels")]
    assert predictions.select("src", "dst", "seq").rows() == [
        ("a", "b", 0),
        ("a", "c", 1),
        ("b", "a", 2),
    ]
    assert ours.view().users.select("user", "labels").rows() == [
        ("b", None),
        ("c", None),
        ("d", ["z"]),
    ]


def test_a_sweep_frees_the_links_of_a_forgotten_hub():
    ours = engine(caps__links=100)
    ours.apply(
        batch([*(link("follow", str(fan), "hub") for fan in range(100)), about("forget", "hub")])
    )
    ours.apply(pl.concat([batch([link("query", "1", "2")] * 256)] * (ROUND // 256)))
    assert (ours.users, ours.links) == (100, 0)
    assert ours.apply(batch([link("trust", "1", "2")])).refused == []
