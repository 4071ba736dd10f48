"""JSON records, as they come from Kafka and from JSON Lines files."""

import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import about, batch, events, link
from trustream.ingest import checks
from trustream.ingest.json_events import decode_events, encode_events

GOOD = json.dumps(link("trust", "a", "b")).encode()


@pytest.mark.parametrize(
    ("record", "reason", "named"),
    [
        (b"", "bad_json", "truncated"),
        (b'{"type":"trust","src":"a"', "bad_json", "truncated"),
        (GOOD + GOOD, "bad_json", "trailing"),
        (b'{"type":"trust","src":"\xff","dst":"b"}', "bad_json", "UTF-8"),
        (b'{"type":"trust","src":"\\ud800","dst":"b"}', "bad_json", "surrogate|escape|truncated"),
        (b'{"x":' + b"[" * 200_000, "too_large", "nested"),
        ([1], "bad_field", "object"),
        ({"src": "a", "dst": "b"}, "missing_field", "type"),
        (link("like", "a", "b"), "unknown_type", "like"),
        (link("trust", "a", None), "missing_field", "dst"),
        (link("follow", "", "b"), "missing_field", "src"),
        ({"type": "forget", "src": "a"}, "missing_field", "user"),
        (link("trust", 7, "7"), "self_link", "same"),
        (link("trust", 7.5, "b"), "missing_field", "src"),
        (link("trust", True, "b"), "missing_field", "src"),
        (link("trust", "a", "b", ts="yesterday"), "bad_time", "yesterday"),
        (link("trust", "a", "b", ts="01/02/2024"), "bad_time", "01/02/2024"),
        (link("trust", "a", "b", ts="NaN"), "bad_time", "NaN"),
        (link("trust", "é" * 513, "b"), "too_large", "src"),
        (link("trust", "a", "b", padding="x" * checks.MAX_RECORD_BYTES), "too_large", "record"),
        (about("user", "é" * 513), "too_large", "user"),
        (about("user", "a", labels="Health"), "bad_field", "labels"),
        (about("user", "a", labels=[""]), "bad_field", "label"),
        (about("user", "a", labels=list(range(1001))), "too_large", "labels"),
        (about("user", "a", labels=["x" * 257]), "too_large", "label"),
        (about("user", "a", text="x" * (checks.MAX_TEXT_BYTES + 1)), "too_large", "text"),
        (about("user", "a", vector=[0] * 4097), "too_large", "vector"),
        (about("user", "a", vector=[1e39]), "bad_field", "vector"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_record_costs_only_itself(record, reason, named):
    record = record if isinstance(record, bytes) else json.dumps(record).encode()
    decoded = decode_events([GOOD, record, GOOD], [10, 20, 30])
    assert decoded.batch["place"].to_list() == [10, 30]
    [fault] = decoded.faults
    assert (fault.place, fault.reason) == (20, reason)
    assert any(word in fault.detail for word in named.split("|"))


@pytest.mark.parametrize("id", ["007", "NA", "1e5", " a ", "李雷", "🙂", 7, -7, 2**64 - 1, 2**200])
def test_ids_stay_exact(id):
    decoded = batch([link("trust", id, "other", id=id), about("user", id)])
    assert decoded.select("src", "id").rows() == [(str(id), str(id)), (str(id), None)]


@pytest.mark.parametrize(
    "written",
    [
        1700000000.5,
        1700000000500,
        1700000000500000,
        "1700000000.5",
        "2023-11-14T22:13:20.5Z",
        "2023-11-14 22:13:20.500",
        "2023-11-15T07:13:20.5+09:00",
    ],
)
def test_times_mean_the_same_in_any_form_and_any_machine_zone(written, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5")
        time.tzset()
        decoded = batch([link("trust", "a", "b", ts=ts) for ts in (written, None, 12)])
    time.tzset()
    assert decoded["ts"].to_list() == [1700000000.5, None, 12]


@given(st.lists(st.integers(10**12, 2 * 10**12), min_size=2))
def test_milliseconds_are_exact_in_any_batch(times):
    decoded = batch([link("trust", "a", "b", ts=ts) for ts in times])
    assert decoded["ts"].to_list() == [ts / 1000 for ts in times]


def test_fields_that_the_type_does_not_use_are_ignored():
    extra = {"user": {"plan": "free"}, "labels": 3, "text": None, "unknown": [[]]}
    stream = [
        link(" Trust ", "a", "b", **extra),
        about("forget", "a", labels="x", src={}),
    ]
    assert batch(stream).equals(batch([link("trust", "a", "b"), about("forget", "a")]))


@given(st.lists(events(st.text(min_size=1, max_size=20)), max_size=20))
def test_encoding_and_decoding_is_a_round_trip(stream):
    once = batch(stream)
    assert decode_events(encode_events(once), range(len(once))).batch.equals(once)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=12),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=4,
)
fields = st.sampled_from(["src", "dst", "ts", "id", "user", "name", "labels", "text", "vector"])
damaged = st.builds(
    lambda event, more: json.dumps(event | more).encode(),
    events(),
    st.dictionaries(fields, values, max_size=2),
)


@settings(max_examples=200)
@given(st.lists(damaged | st.binary(max_size=20), max_size=8))
def test_every_record_is_accounted_for_whatever_its_neighbours(records):
    together = decode_events(records, range(len(records)))
    alone = [decode_events([record], [at]) for at, record in enumerate(records)]
    assert together.batch.rows() == [row for each in alone for row in each.batch.rows()]
    places = [*together.batch["place"], *(fault.place for fault in together.faults)]
    assert sorted(places) == list(range(len(records)))
