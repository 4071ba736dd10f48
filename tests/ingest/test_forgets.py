"""A forget passes whatever is wrong with its `ts` or `id`, and no other event does."""

import pandas as pd
import polars as pl
import pytest

from trustream.errors import UsageError
from trustream.ingest.files.logs import Logs
from trustream.ingest.json_events import decode_events
from trustream.ingest.sources import RecordDecoder
from trustream.settings.mapping import Source
from trustream_core.graph.kinds import Kind

VALUES = {
    "word": b'"noon"',
    "list": b"[1]",
    "object": b'{"a":{}}',
    "true": b"true",
    "fraction": b"1.5",
    "overflow": b"1e999",
    "nan": b"NaN",
    "long number": b"9" * 400,
    "longer number": b"9" * 5000,
    "latin-1": b'"\xff"',
    "surrogate": b'"\\ud800"',
    "long": b'"%s"' % (b"x" * 2000),
    "huge": b'"%s"' % (b"x" * 600_000),
}
CELLS = {
    "word": b"noon",
    "ambiguous": b"01/02/2024",
    "overflow": b"1e999",
    "latin-1": b"\xff",
    "long": b"x" * 2000,
    "longer than a cell": b"x" * 200_000,
    "longer than a row": b'"%s"' % (b"x, " * 1_000_000),
}
TYPES = {"field": "op", "values": {"gone": "forget", "like": "trust"}}
SOURCE = Source(type=TYPES, src="a", dst="b", user="who.id", ts="at", id="ref")
KEPT = {"ts": ("id", "e1"), "id": ("ts", 17.0)}


def check(batch, faults, wrong):
    """Of a forget and a link with the same fault, and then a good forget."""
    forgets, (kept, value) = batch.filter(pl.col("kind") == Kind.FORGET), KEPT[wrong]
    assert forgets["src", kept].rows() == [("7", value), ("bob", None)]
    assert forgets["ts"].is_finite().all()
    assert len(batch) + len(faults) == 3
    assert batch["place"].is_sorted()


@pytest.mark.parametrize("value", VALUES)
@pytest.mark.parametrize("wrong", KEPT)
def test_in_json(wrong, value):
    rest = b'"ts":%s,"id":"e1"}' if wrong == "ts" else b'"ts":17,"id":%s}'
    starts = b'{"type":"Forget","user":7,', b'{"type":"trust","src":1,"dst":2,'
    records = [
        *(start + rest % VALUES[value] for start in starts),
        b'{"type":"forget","user":"bob"}',
    ]
    batch, faults, _ = decode_events(records, range(3))
    check(batch, faults, wrong)
    assert faults == decode_events(records[1:2], [1]).faults
    assert faults or (wrong, value) in [("ts", "fraction"), ("id", "word"), ("id", "long number")]


@pytest.mark.parametrize("value", VALUES)
@pytest.mark.parametrize("wrong", KEPT)
def test_through_a_mapping(wrong, value):
    rest = b'"at":%s,"ref":"e1"}' if wrong == "ts" else b'"at":17,"ref":%s}'
    starts = b'{"op":"gone","who":{"id":7},', b'{"op":"like","a":1,"b":2,'
    records = [*(start + rest % VALUES[value] for start in starts), b'{"op":"gone","who.id":"bob"}']
    batch, faults, skipped = RecordDecoder(SOURCE).decode(records, range(3))
    check(batch, faults, wrong)
    assert skipped == 0


@pytest.mark.parametrize("value", CELLS)
@pytest.mark.parametrize("wrong", KEPT)
def test_in_a_table(wrong, value, tmp_path):
    rest = (b"%s,e1\n" if wrong == "ts" else b"17,%s\n") % CELLS[value]
    rows = b"type,src,dst,user,ts,id\nforget,,,7,%strust,1,2,,%sforget,,,bob,,\n" % (rest, rest)
    (log := tmp_path / "log.csv").write_bytes(rows)
    batches, letters, skipped = zip(*Logs([log]), strict=True)
    rejected = [letter for some in letters for letter in some]
    check(pl.concat(batches), rejected, wrong)
    assert (sum(skipped), len(rejected) or wrong) in [(0, 1), (0, "id")]


@pytest.mark.parametrize("library", [pl, pd])
@pytest.mark.parametrize(
    "value", [1.5, [1], {"a": [1]}, b"\xff", True, "x" * 2000], ids=lambda v: type(v).__name__
)
@pytest.mark.parametrize("wrong", KEPT)
def test_in_a_frame(wrong, value, library):
    columns = {"type": ["trust", "forget"], "src": ["a", None], "dst": ["b", None]}
    frame = library.DataFrame(columns | {"user": [None, "7"], wrong: [None, value]})
    assert Logs([frame]).whole()["kind", "src"].rows() == [(Kind.TRUST, "a"), (Kind.FORGET, "7")]


def test_a_frames_column_is_still_refused_for_its_links():
    columns = {"type": ["trust", "forget"], "src": ["a", None], "dst": ["b", None]}
    with pytest.raises(UsageError, match="floating-point"):
        Logs([pl.DataFrame(columns | {"user": [None, "7"], "id": [1.5, 1.5]})]).whole()


@pytest.mark.parametrize(
    "user", [b'""', b"7.0", b"true", b'"\xff"', b'"%s"' % (b"x" * 2000)], ids=range(5)
)
def test_a_forget_whose_user_cannot_be_read_is_rejected(user):
    decoded = decode_events([b'{"type":"forget","ts":[],"user":%s}' % user], [0])
    assert (len(decoded.batch), len(decoded.faults)) == (0, 1)
