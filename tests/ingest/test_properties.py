"""What holds for any input: quick paths agree with slow ones, and no record goes missing."""

import os
from datetime import datetime

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xopen import xopen

from tests import support
from trustream.errors import TrustreamError
from trustream.ingest import times
from trustream.ingest.files import delimited, ordering, text
from trustream.ingest.files.labels import read_associations
from trustream.ingest.files.logs import NO_EVENTS, Logs
from trustream.ingest.json_events import encode_events
from trustream.ingest.reading import Reading

thorough = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "60")))


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return tmp_path_factory.mktemp("logs") / "log"


def read(path, **options):
    """The events, the dead letters and how many were skipped."""
    chunks = list(Logs([path], Reading(**options)))
    events = pl.concat([NO_EVENTS, *(chunk.batch for chunk in chunks)])
    letters = sorted((x.origin, x.reason, x.raw) for chunk in chunks for x in chunk.dead_letters)
    return events.rows(), letters, sum(chunk.skipped for chunk in chunks)


PLAIN = ["a", "b", "李", "1", "-1", "0", '"c"']
ODD = ["", " ", " d ", '""', '"e,f"', '"g""h"', '" i"', 'j"', '"', "#k", "src", "\udcff", "\ufeff"]
ODD += ["\t", ",", ";", "\0", "\r", "\xa0", "\x0b", "\x1c"]
cell = st.sampled_from(PLAIN * 8 + ODD)
row = st.lists(cell, min_size=3, max_size=3) | st.lists(cell, min_size=2, max_size=4)


@thorough
@given(st.lists(row, max_size=12), st.sampled_from(",;\t "), st.integers(20, 60))
def test_polars_and_the_csv_module_read_a_table_alike(log, rows, delimiter, block_bytes):
    # So many clean rows settle the layout.
    lines = [["src", "dst", "sign"], *[["x", "y", "-1"]] * 13, *rows]
    log.write_bytes("\n".join(map(delimiter.join, lines)).encode(errors="surrogateescape"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", block_bytes)
        quickly = read(log)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_read_with_polars", lambda *_: None)
        assert quickly == read(log)


moments = st.datetimes(datetime(1899, 1, 1), datetime(2101, 1, 1))
dates = st.builds(
    lambda moment, separator, digits, end: moment.isoformat(separator)[:digits] + end,
    moments,
    st.sampled_from("T t"),
    st.sampled_from([10, 16, 19, 19, 21, 23, 26]),
    st.sampled_from(["", "", "Z", "+01:00", " UTC", "789", " "]),
)


@thorough
@given(st.lists(dates | st.text("0123456789-:T. ", max_size=20), min_size=1, max_size=20))
def test_a_time_reads_the_same_alone_and_among_many(written):
    written += ["2023-02-29 00:00:00", "2016-12-31 23:59:60", "2024-01-01 24:00:00"]
    many = times.to_seconds(pl.Series(written * times.MIN_POLARS_DATES))
    assert many[: len(written)].equals(times.to_seconds(pl.Series(written)))


LINES = {
    "csv": {"b,c,-1": 0, "a,b,1": 0, '"c,",a,1': 0, "a,b,0": 2, "a,a,1": 1, "a,b": 1, "a,b,1,2": 1},
    "jsonl": {
        '{"type":"query","src":1,"dst":2}': 0,
        "{": 1,
        "[]": 1,
        "null": 1,
        '{"a":"\udcff"}': 1,
    },
}


@thorough
@given(st.data(), st.sampled_from(list(LINES)), st.sampled_from(["\n", "\r\n", "\r", "\n \n"]))
def test_each_record_is_applied_rejected_or_skipped(log, data, format, end):
    outcomes = LINES[format]
    lines = [
        *list(outcomes)[:1] * 30,
        *data.draw(st.lists(st.sampled_from(list(outcomes)), max_size=20)),
    ]
    log.write_bytes(end.join(lines).encode(errors="surrogateescape"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", data.draw(st.integers(90, 200)))
        events, letters, skipped = read(log)
    expected = [sum(outcomes[line] == outcome for line in lines) for outcome in range(3)]
    assert [len(events), len(letters), skipped] == expected


@given(st.lists(support.events(), min_size=1), st.sampled_from(["", ".gz", ".zst"]))
def test_a_log_that_was_written_is_read_back(log, events, suffix):
    batch = support.batch(events)
    with xopen(path := log.with_suffix(suffix), "wb", threads=0) as file:
        file.write(b"\n".join(encode_events(batch)))
    assert Logs([path]).whole().drop("place").equals(batch.drop("place"))


@given(st.lists(st.lists(st.integers(0, 5), max_size=9), max_size=9))
def test_the_sort_is_stable_across_spills(batches):
    keys = [key for batch in batches for key in batch]
    events = pl.DataFrame({"key": keys}, {"key": pl.Float64}).with_row_index("place")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ordering, "RUN_BYTES", 60)
        patch.setattr(ordering, "BLOCK_ROWS", 3)
        sorter = ordering.ExternalSorter()
        for batch in batches:
            sorter.add(events[: len(batch)])
            events = events[len(batch) :]
        places = [place for part in sorter.sorted() for place in part["place"]]
    assert places == sorted(range(len(keys)), key=keys.__getitem__)


@pytest.mark.parametrize("suffix", [".gz", ".zst", ".bz2", ".xz"])
def test_an_archive_cut_or_damaged_anywhere_is_an_error(log, suffix):
    with xopen(path := log.with_suffix(suffix), "wb", threads=0) as file:
        file.writelines(b"u%d,v%d,-1\n" % (n, n * n) for n in range(300))
    whole = path.read_bytes()
    for damaged in [*(whole[:end] for end in range(10, len(whole), 97)), whole[:12] + whole[20:]]:
        path.write_bytes(damaged)
        with pytest.raises(TrustreamError, match="cut short or damaged"):
            read(path)


BITS = [*',;\t |"#\n\n\r\0{}[]:1', "user", "labels", "vector", '"a"', "[" * 2000, "\udcff", "1e99"]


@thorough
@given(st.lists(st.sampled_from(BITS), max_size=30))
def test_no_file_crashes_the_readers_of_users_and_associations(log, bits):
    log.write_bytes("".join(bits).encode(errors="surrogateescape"))
    for reader in (read_associations, lambda path: list(Logs([], Reading(users=path)))):
        try:
            reader(log)
        except TrustreamError as error:
            assert str(log) in str(error)
