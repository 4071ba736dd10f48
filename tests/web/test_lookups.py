"""Two engines that take turns, and an index that is rebuilt beside them."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from unittest.mock import patch

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.service.rig.waiting import wait_until
from tests.support import about, batch, contents, engine, events, link
from trustream.engine.capture import Capture
from trustream.engine.engine import Engine
from trustream.lookups import served
from trustream.lookups.answers import RefusalError
from trustream.lookups.served import Lookups
from trustream.records import Profile


class Follower:
    """Does what a server does with the journal."""

    def __init__(self):
        self.lookups = Lookups(max_age=5)
        self.engine = self.lookups.update(engine(), None, 0)

    def take(self, *steps):
        applied = list(map(batch, steps))
        for each in applied:
            self.engine.apply(each)
        self.engine = self.lookups.update(self.engine, applied, 0)

    def suggested(self, user):
        return [each.user for each in self.lookups.suggestions(user, 10).suggestions]


@contextmanager
def held_up(owner, method):
    """Calls of a method wait inside this block. Yields an event set by the first."""
    entered, released, original = threading.Event(), threading.Event(), getattr(owner, method)

    def waiting(*arguments):
        entered.set()
        released.wait()
        return original(*arguments)

    with patch.object(owner, method, waiting):
        try:
            yield entered
        finally:
            released.set()


@settings(max_examples=6)
@given(
    st.lists(
        st.lists(st.lists(events(), min_size=1, max_size=5), max_size=2), min_size=4, max_size=6
    )
)
def test_both_engines_stay_what_one_would_be(updates):
    follower, single = Follower(), engine()
    for steps in updates:
        follower.take(*steps)
        for step in steps:
            single.apply(batch(step))
        assert contents(follower.engine.export()) == contents(single.export())
        answers = follower.lookups.trust_many([("ann", "bob"), ("7", "ann")])
        assert answers.results == single.predict_pairs(["ann", "7"], ["bob", "ann"])
        assert answers.next_seq == single.counts.predictions


@pytest.mark.parametrize("method", ["start", "copy"])
def test_a_look_up_waits_neither_for_a_batch_nor_for_a_new_model(method):
    follower, step = Follower(), batch([link("trust", "ann", "bob")])
    follower.engine.apply(step)
    applied = [step] if method == "start" else None
    with (
        patch.object(served.Indexer, "follow"),
        ThreadPoolExecutor(2) as threads,
        held_up(Engine, method) as entered,
    ):
        threads.submit(follower.lookups.update, follower.engine, applied, 0)
        assert entered.wait(60)
        assert threads.submit(follower.lookups.trust, "ann", "bob").result(60).dst == "bob"
    assert follower.lookups.trust("ann", "bob").standing == "trust"


def test_a_rebuild_holds_up_nothing_and_misses_nothing(monkeypatch):
    monkeypatch.setattr(served, "REBUILD_PAUSE", 0)
    follower = Follower()
    with held_up(Capture, "view") as entered:
        follower.take([link("trust", "ann", "bob"), link("trust", "ann", "gone")])
        assert entered.wait(60)
        monkeypatch.setattr(served, "REBUILD_PAUSE", 1e12)
        follower.take([link("follow", "bob", "eve"), about("forget", "gone")])
        assert (follower.suggested("ann"), follower.suggested("new")) == (["eve"], [])
    assert wait_until(lambda: follower.take() or follower.suggested("new"), "the index") == ["bob"]
    assert follower.suggested("ann") == ["eve"]


def test_a_profile_must_follow_the_last_of_its_users_forgets():
    follower = Follower()
    record = msgspec.json.encode(Profile("bob", ["Health"], {"Health": 0.8}, False, [0.5], 3))
    follower.lookups.profiles.put(b"bob", record)
    for count, ts in enumerate([1e9, 1.4e9, 1.4e9, 1.2e9], 1):
        follower.take([about("forget", "bob", ts=ts), link("follow", "bob", "ann", ts=1.5e9)])
        with pytest.raises(RefusalError):
            follower.lookups.profile("bob")
        follower.lookups.profiles.put(b"bob", record, forgets=count)
        assert follower.lookups.profile("bob").labels == ["Health"]


def test_links_that_come_in_a_snapshot_are_indexed():
    follower, loaded = Follower(), engine()
    loaded.apply(batch([link("trust", "ann", "bob"), link("trust", "bob", "eve")]))
    follower.engine = follower.lookups.update(loaded, None, 0)
    assert wait_until(lambda: follower.take() or follower.suggested("ann"), "the index") == ["eve"]
