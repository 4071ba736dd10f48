"""One mapping gives the same events from records, JSON Lines, tables and frames."""

import json
import sys
import tomllib
import uuid
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from trustream.cli import app
from trustream.errors import UsageError
from trustream.ingest.files.logs import Logs
from trustream.ingest.json_events import encode_events
from trustream.ingest.reading import Reading
from trustream.ingest.sources import RecordDecoder
from trustream.settings import load_settings
from trustream.settings.mapping import Source
from trustream_core.graph.kinds import EVENT_TYPES

CONFIG = """
[[sources]]
topic = "ratings"
src = "rater.id"
dst = "seller"
sign = { field = "stars", trust_min = 4, distrust_max = 2 }
ts = "at"

[[sources]]
topic = "actions"
src = "who"
dst = "whom"
labels = "profile.tags"
text = "profile.bio"
sign = { field = "score", trust_min = 1, distrust_max = -1 }
[sources.type]
field = "action"
values = { block = "distrust", 7 = "follow", vote = "sign", edit = "user", quit = "forget" }
"""
RATINGS, ACTIONS = SOURCES = load_settings(tomllib.loads(CONFIG)).sources
REVIEWS = [
    {"rater": {"id": 2**63 - 1}, "seller": "007", "stars": 5, "at": 1700000000},
    {"rater": {"id": 7}, "seller": "李雷", "stars": 3, "at": 1700000001},
    {"rater": {"id": 8}, "seller": "NA", "stars": 2, "at": 1700000002},
]
EVENTS = [
    {"type": "trust", "src": str(2**63 - 1), "dst": "007", "ts": 1700000000},
    {"type": "distrust", "src": "8", "dst": "NA", "ts": 1700000002},
]


def as_events(batch):
    return [json.loads(event) for event in encode_events(batch)]


def decoded(source, records):
    records = [r if isinstance(r, bytes) else json.dumps(r).encode() for r in records]
    batch, faults, skipped = RecordDecoder(source).decode(records, range(len(records)))
    assert len(batch) + len(faults) + skipped == len(records)
    return as_events(batch), faults, skipped


def read(log, sources=SOURCES, **options):
    return as_events(Logs([log], Reading(**options), sources).whole())


def saved(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_every_form_of_the_same_records_gives_the_same_events(tmp_path):
    assert decoded(RATINGS, REVIEWS) == (EVENTS, [], 1)
    flat = pd.json_normalize(REVIEWS)
    flat.to_csv(tmp_path / "flat.csv")
    flat.rename(columns={"rater.id": "Rater ID"}).to_csv(tmp_path / "loose.csv", sep=";")
    pl.DataFrame(REVIEWS).write_parquet(tmp_path / "nested.parquet")
    saved(tmp_path / "nested.jsonl", REVIEWS)
    saved(tmp_path / "flat.jsonl", flat.to_dict("records"))
    for log in [*tmp_path.iterdir(), flat, pd.DataFrame(REVIEWS), pl.DataFrame(REVIEWS)]:
        assert read(log) == EVENTS, log


def test_one_topic_with_links_ratings_users_and_erasures():
    records = [
        {"action": "BLOCK", "who": "a", "whom": "b", "score": 1, "id": 5},
        {"action": 7.0, "who": "a", "whom": "c"},
        {"action": "vote", "who": "b", "whom": "c", "score": "+1"},
        {"action": "edit", "who": "a", "profile": {"tags": ["Jazz", 80], "bio": "plays"}},
        {"action": "quit", "who": "b", "profile": {"tags": {"not": "labels"}}},
        {"action": "vote", "who": "b", "whom": "c", "score": 0},
        {"action": "view", "who": ["anything"], "profile": 3},
        b"",
    ]
    assert decoded(ACTIONS, records) == (
        [
            {"type": "distrust", "src": "a", "dst": "b", "id": "5"},
            {"type": "follow", "src": "a", "dst": "c"},
            {"type": "trust", "src": "b", "dst": "c"},
            {"type": "user", "user": "a", "labels": ["Jazz", "80"], "text": "plays"},
            {"type": "forget", "user": "b"},
        ],
        [],
        3,
    )


@pytest.mark.parametrize(
    ("source", "change", "reason", "named"),
    [
        (RATINGS, {"rater": "ann"}, "missing_field", "rater.id is missing"),
        (RATINGS, {"seller": 7.0}, "missing_field", "seller is missing"),
        (RATINGS, {"stars": None}, "missing_field", "stars is missing"),
        (RATINGS, {"stars": "many"}, "bad_sign", "stars: 'many'"),
        (RATINGS, {"stars": [5]}, "bad_sign", "stars: '[5]'"),
        (RATINGS, {"at": True}, "bad_time", "'true'"),
        (RATINGS, {"at": "01/02/2024"}, "bad_time", "time_format = "),
        (ACTIONS, {"action": None}, "missing_field", "action is missing"),
        (ACTIONS, {"action": "vote"}, "missing_field", "score is missing"),
        (ACTIONS, {"action": "edit", "profile": {"tags": [{}]}}, "bad_field", "profile.tags"),
    ],
)
def test_a_fault_is_told_in_the_words_of_the_mapping(source, change, reason, named):
    good = REVIEWS[0] | {"action": "block", "who": "a", "whom": "b"}
    events, [fault], _ = decoded(source, [good, good | change, good])
    assert events == 2 * decoded(source, [good])[0]
    assert (fault.place, fault.reason) == (1, reason)
    assert named in fault.detail


def unreliable_decoder(value):
    moment = datetime.fromtimestamp(1700000000, UTC)
    return {
        b"good": lambda: {"type": "trust", "src": uuid.UUID(int=1), "dst": 7, "ts": moment},
        b"skip": lambda: None,
        b"raise": lambda: 1 / 0,
        b"exit": sys.exit,
        b"list": list,
        b"object": lambda: {"src": object()},
        b"surrogate": lambda: {"src": "\ud800"},
    }[value]()


def test_a_decoder_that_fails_costs_only_that_record():
    records = [b"raise", b"good", b"exit", b"list", b"skip", b"", b"object", b"surrogate"]
    events, faults, skipped = decoded(Source(decoder=f"{__name__}:unreliable_decoder"), records)
    assert events == [{"type": "trust", "src": str(uuid.UUID(int=1)), "dst": "7", "ts": 1.7e9}]
    assert ([fault.place for fault in faults], skipped) == ([0, 2, 3, 6, 7], 2)
    assert {fault.reason for fault in faults} == {"bad_record"}
    assert "ZeroDivisionError" in faults[0].detail
    with pytest.raises(UsageError, match="cannot import the decoder json:nothing"):
        RecordDecoder(Source(decoder="json:nothing"))


def arrow(line):
    src, dst = line.decode().split(" -> ")
    return {"from": src, "to": dst}


def test_a_decoder_reads_the_lines_of_a_file_that_is_not_decoded_yet(tmp_path):
    source = Source(topic="t", decoder=f"{__name__}:arrow", src="from", dst="to", type="follow")
    (tmp_path / "raw").write_text("a -> b\n")
    for log in (tmp_path / "raw", saved(tmp_path / "export", [{"from": "a", "to": "b"}])):
        assert read(log, [source]) == [{"type": "follow", "src": "a", "dst": "b"}]


def test_the_source_of_a_log_is_never_a_guess(tmp_path):
    follows = Source(topic="follows", src="src", dst="dst", type="follow")
    blocks = Source(topic="blocks", src="src", dst="dst", type="distrust")
    pair = [{"src": "a", "dst": "b"}]
    unnamed, ours = saved(tmp_path / "day1", pair), saved(tmp_path / "recorded", EVENTS)

    assert (
        read(saved(tmp_path / "blocks.1.jsonl", pair), [follows, blocks])[0]["type"] == "distrust"
    )
    assert read(unnamed, [follows, blocks], source="2")[0]["type"] == "distrust"
    assert read(ours) == read(ours, [follows], source="none") == EVENTS
    assert read(pl.DataFrame(EVENTS)) == EVENTS
    for log, sources, options, message in [
        (unnamed, [follows, blocks], {}, "fits the source follows and the source blocks"),
        (ours, [follows], {}, "fits the source follows and our own format"),
        (pl.DataFrame(EVENTS), [follows], {}, "and our own format"),
        (unnamed, SOURCES, {}, "none of the"),
        (unnamed, SOURCES, {"source": "rating"}, "ratings, actions"),
        (pl.DataFrame(REVIEWS).drop("stars"), [RATINGS], {}, "needs stars, which"),
    ]:
        with pytest.raises(UsageError, match=message):
            read(log, sources, **options)


def test_flags_outrank_the_mapping_and_an_unstated_scale_is_checked(tmp_path):
    log = saved(tmp_path / "log", REVIEWS)
    assert [event["type"] for event in read(log, trust_min=2, distrust_max=1)] == ["trust"] * 3
    with pytest.raises(UsageError, match="trust_min = 4, distrust_max = 2"):
        read(log, [RATINGS.model_copy(update={"sign": "stars"})])


def test_a_resumed_scale_holds_for_a_mapping_that_states_none(tmp_path):
    unstated = RATINGS.model_copy(update={"sign": "stars"})
    for log in (saved(tmp_path / "log", REVIEWS), pl.DataFrame(REVIEWS)):
        for source, earlier, warnings in ((unstated, (4, 2), 1), (RATINGS, (2, 1), 0)):
            logs = Logs([log], sources=[source], earlier_scale=earlier)
            assert (as_events(logs.whole()), len(logs.warnings)) == (EVENTS, warnings)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ('topics = "b"', "sources.1.topics: unknown key. Did you mean topic"),
        ('type = "like"', "sources.1.type = like: Input should be 'trust'"),
        ('type = { field = "a", values = { x = "hate" } }', "sources.1.type.values.x = hate"),
        ('sign = { field = "a", trust_min = 4 }', "sources.1.sign: give both"),
        ('sign = { field = "a", trust_min = 2, distrust_max = 4 }', "must be above"),
        ("src = 'a\\b'", "holds a quote, a backslash"),
        ('sign = "a"\ntype = "follow"', "give sign or type"),
        ('type = "follow"\nlabels = "tags"', "labels is read only from"),
        ('topic = "a"\n[[sources]]\ntopic = "a"', "two sources read a"),
    ],
)
def test_a_bad_mapping_is_explained(written, message):
    with pytest.raises(UsageError, match=message):
        load_settings(tomllib.loads(f"[[sources]]\n{written}"))


@pytest.mark.parametrize("name", EVENT_TYPES)
def test_a_mapping_can_give_every_type(name):
    for written in (name, {"field": "did", "values": {"it": name}}):
        source = Source(src="a", dst="b", type=written)
        [event], _, _ = decoded(source, [{"a": 1, "b": 2, "did": "it"}])
        assert (event["type"], event.get("src") or event["user"]) == (name, "1")


def test_config_prints_sources_that_it_reads_back(tmp_path):
    (config := tmp_path / "config.toml").write_text(CONFIG)
    config.write_text(CliRunner().invoke(app, ["config", f"--config={config}"]).stdout)
    assert load_settings(config=config).sources == SOURCES
    config.write_text(CliRunner().invoke(app, ["config"]).stdout + CONFIG)
    assert load_settings(config=config).sources == SOURCES


def test_preview_tells_what_becomes_of_each_record(tmp_path):
    (table := tmp_path / "log.csv").write_text(
        "rater.id,seller,stars,at\na,b,5,1\n\na,b,3,2\na,b,c,4,3\nb,a,1,4\n"
    )
    found = Logs([table, saved(tmp_path / "log", REVIEWS)], sources=SOURCES).preview(3)
    assert [(each.origin.rsplit("/")[-1], each.outcome) for each in found] == [
        ("log.csv:2", "event"),
        ("log.csv:4", "skipped"),
        ("log.csv:5", "rejected"),
        ("log:1", "event"),
        ("log:2", "skipped"),
        ("log:3", "event"),
    ]
    assert (found[1].raw, json.loads(bytes(found[5].event))) == ("a,b,3,2", EVENTS[1])


words = ["block", "vote", "edit", "quit", "user", "trust", "[[", "1/2/3", "a", "", "1e999", "\0"]
scalars = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from([*words, 10**400])
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["id", "tags"]), inner)
)
KEYS = "rater seller stars at action who whom score profile type src user labels vector name ts"
EVERYTHING = Source(
    type={"field": "action", "values": {"edit": "user"}}, time_format="%Y", user="who"
)


@settings(max_examples=40)
@given(
    st.lists(st.dictionaries(st.sampled_from(KEYS.split()), values, max_size=3), max_size=6),
    st.sampled_from(["block", "vote", "edit"]),
)
def test_no_record_affects_another(changes, action):
    good = REVIEWS[0] | {"action": action, "who": "a", "whom": "b", "score": 1}
    records = [good | change for change in changes]
    for source in (RATINGS, ACTIONS, EVERYTHING):
        alone = [event for record in records for event in decoded(source, [record])[0]]
        assert decoded(source, records)[0] == alone


def test_an_empty_text_in_a_record_clears_the_text():
    records = [b'{"who":1,"action":"edit","profile":{"bio":""}}', b'{"who":1,"action":"edit"}']
    assert RecordDecoder(ACTIONS).decode(records, range(2)).batch["text"].to_list() == ["", None]


def test_a_path_that_no_record_has_is_reported():
    decoder = RecordDecoder(RATINGS.model_copy(update={"ts": "craeted"}))
    assert decoder.warnings() == []
    decoder.decode([json.dumps(review).encode() for review in REVIEWS], range(3))
    assert decoder.warnings() == ["no record has craeted, which ts is mapped to"]
