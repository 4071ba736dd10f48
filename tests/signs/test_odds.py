"""The default sign model on platforms where one sign is nearly the only one, or used to be."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score

import trustream
from trustream.demo import Community
from trustream_core.signs import muting, threshold

either_way = pytest.mark.parametrize("usual", ["trust", "distrust"])
OTHER = {"trust": "distrust", "distrust": "trust"}


def named(prefix, numbers):
    return prefix + pl.Series(numbers).cast(pl.String)


def ratings(usual, is_usual, src, dst):
    signs = pl.Series([OTHER[usual], usual]).gather(is_usual.astype(int))
    return pl.DataFrame({"type": signs, "src": src, "dst": dst})


def imported(sign, links, accounts):
    """A list of users that nobody else rates, such as a block list."""
    each = np.arange(links)
    return ratings(sign, each >= 0, named("importer", each % accounts), named("listed", each))


def market(usual, links):
    """Each buyer rates once. Later on, 3 of the 300 sellers get the rare sign 40% of the time."""
    random, each = np.random.default_rng(0), np.arange(links)
    seller = random.integers(300, size=links)
    risk = np.where((seller < 3) & (each > links // 5), 0.4, 0.0002)
    is_usual = random.random(links) > risk
    return ratings(usual, is_usual, named("buyer", each), named("seller", seller))


def auc(predictions):
    return roc_auc_score(predictions["actual"] == "trust", predictions["p_trust"])


def odds(model):
    return float(model.engine.export().arrays["shared.tracker.odds"])


@given(st.floats(1e-6, 1e6), st.integers(0, muting.FIRST_LINKS - 1), st.booleans())
def test_no_odds_mute_a_sources_first_links(odds, links, trusted):
    counts = np.float32([links * trusted, links * (not trusted)])
    assert not muting.is_lopsided(counts, np.float32(odds))


@either_way
def test_a_market_of_one_sign_finds_its_exceptions(usual):
    late = trustream.Model().apply(market(usual, 60_000))[30_000:]
    assert auc(late) > 0.93
    is_exception = late["dst"].is_in(["seller0", "seller1", "seller2"])
    trusted = late["actual"] == "trust"
    knowing = f1_score(trusted, is_exception != (usual == "trust"), average="macro")
    assert f1_score(trusted, late["predicted"] == "trust", average="macro") > knowing - 0.03


@either_way
def test_new_users_turn_the_decision_where_the_other_sign_was_never_seen(usual):
    model, each = trustream.Model(), np.arange(30_000)
    model.apply(ratings(usual, each >= 0, named("buyer", each), named("seller", each % 300)))
    model.apply(ratings(usual, each[:200] < 0, named("victim", each[:200]), "seller0"))
    answers = model.predict_many(pl.DataFrame({"src": "stranger", "dst": ["seller0", "seller1"]}))
    assert answers["predicted"].to_list() == [OTHER[usual], usual]


@pytest.mark.parametrize("earlier", [0, 10_000])
@pytest.mark.parametrize("accounts", [1, 50, 8000])
@pytest.mark.parametrize("sign", OTHER)
def test_an_imported_list_leaves_the_stream_after_it_predictable(sign, accounts, earlier):
    links, plain, model = Community(1000).links(30_000), trustream.Model(), trustream.Model()
    model.apply(links[:earlier])
    model.apply(imported(sign, 8000, accounts))
    assert auc(model.apply(links[earlier:])) > auc(plain.apply(links)[earlier:]) - 0.02


@either_way
def test_the_odds_follow_a_change_that_leaves_every_source_lopsided(usual):
    model, each = trustream.Model(), np.arange(60_000)
    model.apply(imported(OTHER[usual], 10_000, 10_000))
    # Thirty raters and no newcomer, with the odds of 99 to 1 that one bad seller in 100 gives.
    seller = np.random.default_rng(0).permutation(len(each)) // 30
    links = ratings(usual, seller % 100 > 0, named("rater", each % 30), named("seller", seller))
    assert auc(model.apply(links)[-10_000:]) > 0.95
    assert odds(model) ** (1 if usual == "trust" else -1) > 20


def test_the_odds_are_those_of_the_recent_links():
    model, each = trustream.Model(), np.arange(6 * threshold.HORIZON)
    for period, expected in (10, 9), (2, 1):
        users = named(f"user{period}.", each), named("seller", each % 300)
        model.apply(ratings("trust", each % period > 0, *users))
        assert odds(model) == pytest.approx(expected, rel=0.02)


def test_one_account_cannot_move_the_odds_until_it_is_unmuted():
    model = trustream.Model()
    model.apply(Community(1000).links(30_000))
    before, ticks = odds(model), model.engine.export().arrays["shared.now.tick"]
    model.apply(imported("distrust", 100_000, 1))
    assert model.engine.export().arrays["shared.now.tick"] - ticks < 100
    assert odds(model) > before / 2


@pytest.mark.data
@pytest.mark.parametrize("accounts", [1, 5000])
def test_bitcoin_otc_after_a_block_list(accounts, public_data):
    model, log = trustream.Model(), public_data / "signs" / "bitcoin_otc.jsonl.gz"
    model.apply(imported("distrust", 5000, accounts))
    assert auc(model.apply(pl.read_ndjson(log, infer_schema_length=None))) > 0.94
