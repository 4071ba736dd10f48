"""Batches, snapshots and the growth of tables are only transport."""

import pickle
import signal
from itertools import pairwise
from unittest.mock import Mock

import jax
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import PRESETS, about, batch, contents, engine, events, link
from trustream.demo import Community
from trustream.engine.capture import ReservedBuffer
from trustream.engine.engine import ROUND
from trustream.engine.graph import GraphTables
from trustream.errors import TrustreamError, UsageError
from trustream.snapshots.store import SnapshotStore
from trustream_core.graph import table
from trustream_core.runtime import allocation
from trustream_core.runtime.loops import BLOCK

WARM_UP = batch(Community(30).links(200))


def in_pieces(ours, stream, cuts, between=lambda ours: ours):
    predictions = []
    for start, end in pairwise([0, *sorted(cuts), len(stream)]):
        ours = between(ours)
        predictions.append(ours.apply(stream[start:end]).predictions)
    return pl.concat(predictions).rows(), contents(ours.export())


def restored(ours):
    return type(ours)(ours.settings, ours.export())


@pytest.mark.parametrize("preset", PRESETS)
@given(st.lists(events(), min_size=20, max_size=120), st.lists(st.integers(0, 220), max_size=6))
def test_any_cut_and_any_restart_gives_the_same_answers_and_state(preset, stream, cuts):
    stream = pl.concat([WARM_UP[:100], batch(stream), WARM_UP[100:]])
    whole = in_pieces(engine(preset), stream, [])
    assert in_pieces(engine(preset), stream, cuts) == whole
    assert in_pieces(engine(preset), stream, cuts, restored) == whole


@pytest.mark.parametrize("preset", PRESETS)
def test_one_event_at_a_time_gives_the_same(preset):
    assert in_pieces(engine(preset), WARM_UP, range(200)) == in_pieces(engine(preset), WARM_UP, [])


@pytest.mark.parametrize("preset", PRESETS)
def test_a_batch_may_end_anywhere_in_a_block(preset):
    stream = batch(Community(300).links(5 * BLOCK))
    cuts = [BLOCK - 1, 2 * BLOCK - 1, 3 * BLOCK, 3 * BLOCK + 1]
    assert in_pieces(engine(preset), stream, cuts) == in_pieces(engine(preset), stream, [])


def test_growth_and_sweeps_change_nothing(monkeypatch):
    monkeypatch.setattr(allocation, "LEAST_BYTES", 1 << 21)
    links = Community(2_000_000).links(230_000, follows=0.2)
    leavers = batch([about("forget", user) for user in links["src"][:30_000]])
    stream = pl.concat([batch(links[:60_000]), leavers, batch(links[60_000:])])

    whole = in_pieces(engine(), stream, [])
    assert len(whole[1][2]) > 3 * table.SMALLEST // 2
    assert in_pieces(engine(), stream, [4097, 65_000, 89_999, 131_072, 200_001], restored) == whole


def test_ids_keep_their_own_rows_among_many():
    ids = pl.select(pl.int_range(300_000).cast(pl.String)).to_series()
    ours = engine("paper")
    ours.apply(batch([link("trust", a, b) for a, b in zip(ids[::2], ids[1::2], strict=True)]))
    answers = ours.predict_frame(ids[::2], ids[1::2])
    assert ours.view().users["user"].to_list() == ids.to_list()
    assert answers.select("src_seen", "dst_seen", "standing").unique().rows() == [(1, 1, "trust")]


def test_copies_are_independent():
    ours = engine()
    ours.apply(WARM_UP)
    before, copies = contents(ours.export()), [ours.copy(), pickle.loads(pickle.dumps(ours))]
    words = ours.capture().words
    captures = [ours.capture().detached(ReservedBuffer(size)) for size in (0, words // 2, words)]
    ours.apply(
        batch(
            [
                about("forget", "u1", ts=5),
                about("user", "new", labels=["x"]),
                link("trust", "a", "u2"),
            ]
        )
    )
    assert [contents(each.export()) for each in copies] == [before, before]
    assert [contents(capture.state()) for capture in captures] == [before] * 3


def between_the_kernels(monkeypatch, action):
    original = GraphTables._count
    monkeypatch.setattr(GraphTables, "_count", lambda self: (original(self), action()))


def test_ctrl_c_leaves_whole_rounds_learned(monkeypatch, request):
    # A shell's background job starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    stream, ours, expected = batch(Community(9000).links(ROUND + 10)), engine(), engine()
    expected.apply(stream[:ROUND])
    between_the_kernels(monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    for call in lambda: ours.apply(stream), lambda: ours.predict_pairs(["u1"], ["u2"]):
        with pytest.raises(KeyboardInterrupt):
            call()
    assert contents(ours.export()) == contents(expected.export())
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_an_engine_that_failed_halfway_is_neither_used_nor_saved(monkeypatch):
    ours = engine()
    with monkeypatch.context() as patched, pytest.raises(MemoryError):
        between_the_kernels(patched, Mock(side_effect=MemoryError))
        ours.apply(WARM_UP)
    for call in ours.export, ours.copy, lambda: ours.apply(WARM_UP), lambda: ours.knows(["u1"]):
        with pytest.raises(TrustreamError, match="loaded again"):
            call()


def test_a_saved_state_holds_nothing_of_a_forgotten_user(tmp_path):
    secret = "a-user-who-asked-to-be-forgotten"
    ours = engine()
    described = about("user", secret, name=f"N{secret}", labels=[f"L{secret}"], text=f"T{secret}")
    kept = about("user", "a-user-who-stays-with-us", text="this text is kept for good")
    ours.apply(
        batch([described, kept, link("trust", secret, "bob"), about("forget", secret, ts=9)])
    )
    SnapshotStore(tmp_path).save(1, ours.export())

    state = SnapshotStore(tmp_path).newest()
    everything = repr((state.facts, [frame.rows() for frame in state.frames.values()]))
    assert "kept for good" in everything
    assert secret not in everything
    assert (len(state.arrays["records"]), len(state.arrays["pairs"])) == (2 * 3, 0)
    again = engine(state=state)
    again.apply(batch([link("trust", secret, "bob", ts=8)]))
    assert again.users == 2


@pytest.mark.parametrize(
    ("learned", "wanted", "named"),
    [
        ({}, {"signs__rank": 3}, "signs.rank"),
        ({}, {"preset": "paper"}, "preset"),
        ({"preset": "paper", "profiles__enabled": False}, {"preset": "paper"}, "profiles.enabled"),
    ],
)
def test_a_state_refuses_settings_that_do_not_fit_its_tables(learned, wanted, named):
    with pytest.raises(UsageError, match=named):
        engine(state=engine(**learned).export(), **wanted)


@pytest.mark.parametrize("preset", PRESETS)
def test_no_batch_length_compiles_anything(preset, caplog):
    stream, ours = batch(Community(500).links(12_000, follows=0.1)), engine(preset)
    ours.apply(stream[:10])
    ours = restored(ours)
    with jax.log_compiles():
        in_pieces(ours, stream, [0, 1, 3, 70, 4166, 4167])
        quiet = caplog.text
        jax.jit(lambda x: x + 1)(np.zeros(3))
    assert "Compiling" not in quiet
    assert "Compiling" in caplog.text
