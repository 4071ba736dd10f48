"""The clock, and what wrong dates can and cannot do to forgets and scores."""

import json
import time

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trustream
from tests.engine.test_exactness import in_pieces, restored
from tests.support import DAY, YEAR_2099, about, batch, engine, events, link
from trustream.demo import START, Community
from trustream.engine.erasures import Erasures
from trustream.ingest.json_events import decode_events, encode_events
from trustream.kafka.journal import Cursor, Step, events_of
from trustream_core.graph.kinds import Kind

NOW = START + 299
PAST = batch(Community(30).links(300))


def after(*stream):
    ours = engine()
    ours.apply(pl.concat([PAST, batch(list(stream))]))
    return ours


def admits(ours, user, ts):
    other = ours.copy()
    other.apply(batch([link("trust", user, "u2", ts=ts)]))
    return other.knows([user]).item()


def follows(dates):
    return [link("follow", "x", "y", ts=ts) for ts in dates]


def look_up(ours, ts=None):
    return ours.predict_frame(["u1"], ["u2"], [ts])["p_trust"].item()


@pytest.mark.parametrize("dated", [{}, {"ts": YEAR_2099}, {"ts": 17e9}, {"ts": 0}, {"ts": -5}])
@pytest.mark.parametrize("wrong", [[], [YEAR_2099] * 100, [NOW + 365 * DAY] * 3, [1.0] * 3])
def test_a_forget_without_a_credible_date_bars_only_what_came_before(dated, wrong):
    ours = after(*follows(wrong), about("forget", "u1", **dated))
    assert [admits(ours, "u1", ts) for ts in (NOW, NOW + 1)] == [False, True]


def test_a_wrong_date_may_be_the_first():
    ours = engine()
    ours.apply(batch([*follows([YEAR_2099]), about("forget", "u1"), about("forget", "u3", ts=5e9)]))
    assert [admits(ours, user, NOW) for user in ("u1", "u3")] == [True, True]


@pytest.mark.parametrize("first", [1, NOW + 500 * DAY])
def test_a_wrong_first_date_is_outvoted_by_the_next_two(first):
    ours = engine()
    ours.apply(batch([*follows([first, NOW, NOW]), about("forget", "u1")]))
    assert [admits(ours, "u1", ts) for ts in (NOW, NOW + 1)] == [False, True]


@pytest.mark.parametrize("days", [30, 200, 1000])
def test_a_forget_after_a_quiet_time_keeps_its_date(days):
    then = NOW + days * DAY
    ours = after(about("forget", "u1", ts=then))
    late = [admits(ours, "u1", ts) for ts in (NOW + 1, then - DAY, then)]
    assert (late, admits(ours, "u1", then + 1)) == ([False] * 3, True)


def test_an_undated_forget_after_a_quiet_month_bars_the_one_event_since():
    ours = after(link("trust", "u1", "u2", ts=NOW + 30 * DAY), about("forget", "u1"))
    assert [admits(ours, "u1", NOW + 30 * DAY + n) for n in (0, 1)] == [False, True]


def test_a_date_in_the_future_brings_nobody_back():
    ours = after(about("forget", "u1", ts=NOW), *follows(NOW + np.arange(50.0)))
    assert [admits(ours, user, YEAR_2099) for user in ("u1", "newcomer")] == [False, True]


@pytest.mark.parametrize("wrong", [YEAR_2099, NOW + 365 * DAY, NOW + 20 * DAY, 1, -1])
def test_a_few_wrong_dates_do_not_move_look_ups(wrong):
    ours = after(*(link("trust", f"x{n}", f"y{n}", ts=wrong) for n in range(5)))
    assert look_up(ours) == look_up(ours, NOW) != look_up(ours, NOW + 20 * DAY)


def test_a_rating_dated_2099_is_learned_at_the_clock_and_keeps_its_ts():
    ours, other = after(), after()
    answers = [
        each.apply(batch([link("trust", "u1", "u2", ts=ts)])).predictions
        for each, ts in ((ours, YEAR_2099), (other, NOW))
    ]
    assert answers[0]["ts"].item() == YEAR_2099
    assert answers[0].drop("ts").equals(answers[1].drop("ts"))
    assert look_up(ours, NOW + 3600) == look_up(other, NOW + 3600)


@pytest.mark.parametrize("days", [90, 900])
def test_the_clock_follows_a_real_gap_but_no_query(days):
    then = NOW + days * DAY
    asked, moved = after(*[link("query", "x", "y", ts=then)] * 99), after(*follows([then] * 8))
    assert look_up(asked) == look_up(asked, NOW) != look_up(moved) == look_up(moved, then)


DATES = st.sampled_from([-1, 0, 5, YEAR_2099, 1e300]) | st.builds(
    lambda days, seconds: NOW + days * DAY + seconds,
    st.sampled_from([0, 0, 2, 30, 400]),
    st.integers(-3, 3),
)


@settings(max_examples=15)
@given(
    st.lists(events(times=DATES), min_size=30, max_size=90),
    st.lists(st.integers(0, 90), max_size=5),
    st.lists(st.none() | DATES, min_size=90, max_size=90),
)
def test_cuts_restarts_and_a_recording_give_the_same_bits_with_any_dates(stream, cuts, bounded):
    stream = batch(stream).with_columns(effective_ts=pl.Series(bounded[: len(stream)], dtype=float))
    whole = in_pieces(engine(), stream, [])
    assert in_pieces(engine(), stream, range(len(stream))) == whole
    assert in_pieces(engine(), stream, cuts, restored) == whole
    journaled, _ = events_of([Step.of(Cursor("", 0, {}, {}), stream, 0)])
    recorded = decode_events(encode_events(journaled), range(len(stream))).batch
    assert in_pieces(engine(), recorded, []) == whole


def test_learn_pairs_keeps_the_same_time_as_apply():
    ours, dates = after(), [NOW + 5, YEAR_2099, None, NOW + 30 * DAY, None]
    links = [(Kind.TRUST, f"u{n}", "u9", ts) for n, ts in enumerate(dates)]
    stream = batch([link("trust", src, dst, ts=ts) for _, src, dst, ts in links])
    expected = after().apply(stream).predictions["p_trust"].to_list()
    assert [ours.learn_pairs([each])[0].p_trust for each in links] == expected


@pytest.mark.parametrize(
    "dated", [YEAR_2099, time.time() + 200 * DAY, NOW + 30 * DAY], ids=range(3)
)
def test_however_a_forget_is_dated_only_its_users_events_are_digested(dated, monkeypatch):
    ours, digested = restored(after(about("forget", "someone", ts=dated))), []
    digest = Erasures._digest
    monkeypatch.setattr(Erasures, "_digest", lambda *a: digested.append(a[1]) or digest(*a))
    ours.apply(
        batch([*Community(3000).links(5000).to_dicts(), link("trust", "u1", "someone", ts=9)])
    )
    assert not ours.knows(["someone"]).item()
    assert len(digested) < 100


@given(st.lists(st.text(min_size=1, max_size=40), min_size=1, max_size=30, unique=True))
def test_any_id_is_barred_in_a_large_batch(users):
    ours = engine()
    ours.apply(batch([about("forget", user, ts=9) for user in users]))
    late = [link("follow", *pair, ts=8) for u in users for pair in [(u, u + "+"), (u + "+", u)]]
    ours.apply(batch(late * 20))
    assert ours.users == 0


def replayed_table(tmp_path, *rows):
    lines = ["type,src,dst,user,ts", *(",".join(map(str, row)) for row in rows)]
    (log := tmp_path / "log.csv").write_text("\n".join(lines))
    return trustream.replay(log, profiles=False)


def test_sorting_a_table_moves_no_event_by_a_date_in_the_future(tmp_path):
    result = replayed_table(
        tmp_path,
        ("trust", "ann", "bob", "", NOW),
        ("trust", "ann", "eve", "", YEAR_2099),
        ("forget", "", "", "ann", NOW + 1),
        ("forget", "", "", "bob", YEAR_2099),
        ("trust", "bob", "joe", "", NOW + 2),
    )
    assert result.predictions["dst"].to_list() == ["bob", "eve", "joe"]
    assert result.model.engine.knows(["ann", "bob"]).tolist() == [False, True]
    assert "2 events are dated more than 300 days from now" in json.dumps(result.warnings)


@pytest.mark.parametrize("ts", ["", 0, "noon", YEAR_2099])
def test_sorting_a_table_keeps_an_undated_forget_behind_every_row_above_it(ts, tmp_path):
    result = replayed_table(
        tmp_path,
        ("trust", "ann", "bob", "", NOW + 9),
        ("trust", "eve", "joe", "", NOW),
        ("forget", "", "", "ann", ts),
    )
    assert result.model.engine.knows(["ann", "bob"]).tolist() == [False, True]


def test_sorting_a_table_keeps_an_undated_return_behind_its_forget(tmp_path):
    result = replayed_table(
        tmp_path,
        ("trust", "ann", "bob", "", NOW + 9),
        ("trust", "eve", "joe", "", NOW),
        ("forget", "", "", "ann", ""),
        ("trust", "ann", "eve", "", ""),
    )
    assert result.predictions["dst"].to_list() == ["joe", "bob", "eve"]
    assert result.model.engine.knows(["ann"]).item()


def test_sorting_a_table_puts_an_undated_forget_last_if_no_date_is_above_it(tmp_path):
    result = replayed_table(
        tmp_path, ("forget", "", "", "ann", ""), ("trust", "ann", "bob", "", NOW)
    )
    assert result.model.engine.knows(["ann", "bob"]).tolist() == [False, True]
