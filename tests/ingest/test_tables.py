"""Tables as people save them give the same events as a clean one, or a clear message."""

import csv
import gzip
import io
import resource
import uuid
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xopen import xopen

from trustream.errors import TrustreamError, UsageError
from trustream.ingest.files import ordering, text
from trustream.ingest.files.labels import read_associations, read_truth
from trustream.ingest.files.logs import Logs
from trustream.ingest.reading import Reading
from trustream.refresh.text import warn_of_associations, warn_once
from trustream.refresh.word2vec import mean_word_vectors
from trustream_core.graph.kinds import Kind

CLEAN = "007,NA,1,1700000000\n1e5,18446744073709551615,-1,1700000060\n李雷,007,1,1700000120\n"
EVENTS = [
    (Kind.TRUST, "007", "NA", 1700000000),
    (Kind.DISTRUST, "1e5", "18446744073709551615", 1700000060),
    (Kind.TRUST, "李雷", "007", 1700000120),
]
ROWS = [line.split(",") for line in CLEAN.splitlines()]


def each_row(pattern):
    return "".join(pattern.format(*row) + "\n" for row in ROWS)


class Read:
    def __init__(self, *sources, **options):
        logs = Logs(sources, Reading(**options))
        chunks = list(logs)
        self.batch = pl.concat([chunk.batch for chunk in chunks])
        self.events = self.batch.select("kind", "src", "dst", "ts").rows()
        letters = [letter for chunk in chunks for letter in chunk.dead_letters]
        self.rejected = [(int(each.origin.rsplit(":")[-1]), each.reason) for each in letters]
        self.details = " ".join(letter.detail for letter in letters)
        self.skipped, self.warnings = sum(chunk.skipped for chunk in chunks), logs.warnings


@pytest.fixture
def saved(tmp_path):
    def save(content, name="log.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


VARIANTS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": each_row("  {0:8} {1}\t{2}   {3} "),
    "padded": each_row(" {0} , {1} , {2} , {3} "),
    "quoted": each_row('"{0}","{1}","{2}","{3}"'),
    "windows": "\ufeffsrc,dst,sign,ts\r\n" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "reordered": "Timestamp,RATING,Ratee,Rater\n" + each_row("{3},{2},{1},{0}"),
    "other names": "trustee_id;Trustor ID;vote;date\n" + each_row("{1};{0};{2};{3}"),
    "pandas index": ",from,to,weight,time\n" + each_row("9,{0},{1},{2},{3}"),
    "extra columns": "source,note,target,sign,time,type\n"
    + each_row('{0},"a, b\nc",{1},{2},{3},review'),
    "title": "Ratings, from 2023 to date\nExported by Ann\n\nfrom,to,sign,time\n" + CLEAN,
    "padded title": "Ratings,,,\n,,,\n" + CLEAN,
    "delimiter line": "sep=,\n" + CLEAN,
    "comments": "# links from raters to ratees\n% konect\n"
    + each_row("{0} {1} {2} {3}\n# a note\n"),
    "commented header": "# ToNodeId\tFromNodeId\tSign\tTime\n" + each_row("{1}\t{0}\t{2}\t{3}"),
    "empty rows": "src,dst,sign,ts,\n,,,,\n" + each_row("{0},{1},{2},{3},\n\n,,,,"),
    "joined files": each_row("src,dst,sign,ts\n{0},{1},{2},{3}"),
    "decimal commas": each_row("{0};{1};{2},5;{3},0"),
    "signed": CLEAN.replace(",1,", ",+1,").replace(",-1,", ",-1.0,"),
    "words": CLEAN.replace(",1,", ",TRUST,").replace(",-1,", ", Distrust ,"),
    "type column": "type,src,dst,ts\n"
    + each_row("{2},{0},{1},{3}")
    .replace("-1,", "distrust,")
    .replace("\n1,", "\ntrust,")
    .replace("1,007", "trust,007"),
    "milliseconds": each_row("{0},{1},{2},{3}000"),
    "dates": CLEAN.replace("1700000000", "2023-11-14 22:13:20")
    .replace("1700000060", "2023-11-14T23:14:20+01:00")
    .replace("1700000120", "2023/11/14 22:15:20Z"),
    "out of order": "".join(reversed(CLEAN.splitlines(keepends=True))),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_like_the_clean_table(name, saved):
    read = Read(saved(VARIANTS[name]))
    assert (read.events, read.rejected, read.skipped) == (EVENTS, [], 0)


@pytest.mark.parametrize("suffix", ["gz", "zst", "bz2", "xz"])
def test_archives_are_read_whole_or_not_at_all(suffix, tmp_path):
    path = tmp_path / f"log.{suffix}"
    with xopen(path, "wb", threads=0) as file:
        file.write(CLEAN.encode())
    path = path.rename(tmp_path / "no-suffix")
    assert Read(path).events == EVENTS
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(TrustreamError, match="cut short or damaged"):
        Read(path)


def test_frames_and_parquet_read_like_the_clean_table(tmp_path, saved):
    frame = pl.DataFrame(ROWS, ["Source", "Target", "Weight", "Time"], orient="row").with_columns(
        pl.col("Weight").cast(pl.Int8),
        pl.col("Source").cast(pl.Categorical),
        pl.from_epoch(pl.col("Time").cast(int))
        .dt.replace_time_zone("UTC")
        .dt.convert_time_zone("Asia/Tokyo"),
    )
    frame.write_parquet(path := tmp_path / "log[1].parquet")
    for source in (
        frame,
        frame.lazy(),
        frame.to_pandas(),
        path,
        saved(gzip.compress(path.read_bytes())),
    ):
        assert Read(source).events == EVENTS
    with pytest.raises(TrustreamError, match="cut short or damaged"):
        Read(saved(path.read_bytes()[:-9]))


@pytest.mark.parametrize("write", [pl.DataFrame.write_csv, pl.DataFrame.write_parquet])
def test_a_full_temporary_folder_is_not_blamed_on_the_log(write, tmp_path, monkeypatch):
    write(pl.DataFrame(ROWS, ["src", "dst", "sign", "ts"], orient="row"), log := tmp_path / "log")
    monkeypatch.setattr(ordering, "RUN_BYTES", 1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(TrustreamError, match=r"^cannot write to the temporary folder .* TMPDIR"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        try:
            Read(log)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_ids_that_are_objects_become_text():
    ids = pl.Series([0, uuid.UUID(int=1), None], dtype=pl.Object)
    read = Read(pl.DataFrame({"src": ids, "dst": "bob", "sign": -1}))
    assert read.batch["src"].to_list() == ["0", str(uuid.UUID(int=1))]
    assert read.rejected == [(3, "missing_field")]


def test_float_ids_are_read_only_while_they_are_exact():
    read = Read(pd.DataFrame({"src": [7, None], "dst": [8, 9], "sign": [1, -1]}))
    assert (read.events, read.rejected) == ([(Kind.TRUST, "7", "8", None)], [(2, "missing_field")])
    with pytest.raises(UsageError, match="cannot keep ids exact"):
        Read(pd.DataFrame({"src": [2**60 + 1, None], "dst": [8, 9], "sign": [1, -1]}))


@pytest.mark.parametrize(
    ("content", "named", "options"),
    [
        (CLEAN.replace(",-1,", ",0,"), "--trust-min 1", {"trust_min": 1, "distrust_max": 0}),
        (
            CLEAN.replace(",1,", ",5,").replace("-1", "1"),
            "--trust-min 4",
            {"trust_min": 4, "distrust_max": 2},
        ),
        (
            "buyer,seller,stars,day\n" + CLEAN,
            "--columns",
            {"columns": "src=buyer,dst=seller,ts=day"},
        ),
        ("a,b,c,d\n" + each_row("{1},{0},{2},{3}"), "--columns", {"columns": "dst,src,sign,ts"}),
        (
            "from,to,weight,rating,time\n" + each_row("{0},{1},9,{2},{3}"),
            "--columns sign=",
            {"columns": "sign=rating"},
        ),
        (
            "from,to,weight,rating,time\n" + each_row("{0},{1},9,{2},{3}"),
            "could be sign",
            {"columns": "src,dst,-,sign,ts"},
        ),
        (CLEAN.encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
    ],
)
def test_ambiguity_is_refused_with_the_option_that_settles_it(content, named, options, saved):
    with pytest.raises(UsageError, match=named):
        Read(saved(content))
    assert Read(saved(content), **options).events == EVENTS


def test_an_unsigned_list_needs_its_type(saved):
    with pytest.raises(UsageError, match="--edge-type"):
        Read(saved("1 2\n3 4\n"))
    assert Read(saved("1 2\n"), edge_type="follow").events == [(Kind.FOLLOW, "1", "2", None)]
    assert Read(saved("1 2 1700000000\n"), edge_type="follow").events == [
        (Kind.FOLLOW, "1", "2", 1.7e9)
    ]
    assert Read(saved("1 2 1700000000\n")).rejected == [(1, "bad_sign")]


def test_an_edge_type_overrides_neither_types_nor_distrust(saved):
    typed = Read(saved("src,dst,type\na,b,unfollow\na,c,\n"), edge_type="follow")
    assert typed.batch["kind"].to_list() == [Kind.UNFOLLOW, Kind.FOLLOW]
    with pytest.raises(UsageError, match="has distrust"):
        Read(saved(CLEAN), edge_type="follow")


@pytest.mark.parametrize(
    ("content", "options", "rejected"),
    [
        ("src,dst,type,weight\na,b,follow,1\nb,c,block,1\n", {}, [(3, "unknown_type")]),
        ("a,b,1\nsrc,dst,sign\n", {}, [(2, "bad_sign")]),
        ("a,b,5,1\nb,c,1700000000,1\n", {"trust_min": 4, "distrust_max": 2}, [(2, "bad_sign")]),
    ],
)
def test_a_row_that_could_pass_for_trust_is_rejected(content, options, rejected, saved):
    read = Read(saved(content), **options)
    assert (len(read.events), read.rejected) == (1, rejected)


def test_frames_keep_ids_exact_whatever_their_type():
    id = uuid.UUID(int=7)
    columns = {"src": [id, id], "dst": ["b ", "c"], "sign": [1, -1]}
    for frame in (pl.DataFrame(columns), pd.DataFrame(columns | {"note": [1, "x"]})):
        assert Read(frame).batch["src", "dst"].rows() == [(str(id), "b "), (str(id), "c")]


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("uid,name,interests,source\n1,Ann,Health,web\n", {"1": ["Health"]}),
        ("id,username,labels\n1,ann,Health\n", {"1": ["Health"]}),
        ("user,label\n1,Health\n2,Music\n1,Music\n", {"1": ["Health", "Music"], "2": ["Music"]}),
        ("1 Health\n2 Music\n", {"1": ["Health"], "2": ["Music"]}),
        ('1\tA\t"Live free\n2\tB\tI am 6\'2"\n', {"1": ["A"], "2": ["B"]}),
    ],
)
def test_other_shapes_of_a_users_table(content, labels, saved):
    assert read_truth(saved(content)) == labels


def test_a_users_table_with_unknown_columns_says_so(saved):
    with pytest.raises(UsageError, match="column called user"):
        Read(users=saved("member,name,labels\n1,Ann,Health\n"))
    assert "labels" in Read(users=saved("user,hobbies,bio\n1,Health,runs\n")).warnings[0]


def test_day_and_month_are_never_guessed(saved):
    path = saved("a,b,-1,01/02/2024\n")
    assert (Read(path).events, Read(path).rejected) == ([], [(1, "bad_time")])
    assert "--time-format" in Read(path).details
    february = datetime(2024, 2, 1, tzinfo=UTC).timestamp()
    assert Read(path, time_format="%d/%m/%Y").events == [(Kind.DISTRUST, "a", "b", february)]


@pytest.mark.parametrize(
    ("written", "pattern", "hour"),
    [
        ("45322.5", "spreadsheet", 12),
        ("20240131", "%Y%m%d", 0),
        ("20240131120000", "%Y%m%d%H%M%S", 12),
    ],
)
def test_dates_that_are_numbers_do_not_pass_for_epoch_times(written, pattern, hour, saved):
    path = saved(f"a,b,-1,{written}\n")
    with pytest.raises(UsageError, match=f"--time-format {pattern},"):
        Read(path)
    moment = datetime(2024, 1, 31, hour, tzinfo=UTC).timestamp()
    assert Read(path, time_format=pattern).batch["ts"].to_list() == [moment]
    assert Read(path, time_format="epoch").batch["ts"].item() != moment
    assert len(Read(saved(f"a,b,-1,{written}\na,c,1,1\n")).events) == 2, "a counter passes by"


@pytest.mark.parametrize("id", ["7188.0", "1.23457E+17"])
def test_ids_that_were_saved_as_floats_are_reported(id, saved):
    read = Read(saved(f"src,dst,sign\n7,{id},1\n8,{id},-1\n"))
    assert read.batch["dst"][0] == id
    assert "floating-point" in read.warnings[0]


def test_a_resumed_scale_holds_unless_the_ratings_do_not_fit_it(saved):
    def kinds(ratings, **options):
        log = saved("".join(f"a,b,{rating}\n" for rating in ratings))
        logs = Logs([log], Reading(**options), earlier_scale=(4, 2))
        return logs.whole()["kind"].to_list(), len(logs.warnings)

    assert kinds([2, 3, 9]) == ([Kind.DISTRUST, Kind.TRUST], 1)
    assert kinds([1, -1], trust_min=1, distrust_max=-1) == ([Kind.TRUST, Kind.DISTRUST], 0)
    assert kinds([1], edge_type="follow") == ([Kind.FOLLOW], 0)
    assert kinds(["trust"]) == ([Kind.TRUST], 0)
    for ratings in ([1, 1], [5, -5]):
        with pytest.raises(UsageError, match="learned with --trust-min 4 --distrust-max 2"):
            kinds(ratings)


@pytest.mark.parametrize(
    ("content", "advice"), [(b"PK\x03\x04", "as CSV"), ('{\n  "type": "trust"\n}', "jq -c")]
)
def test_other_formats_are_named(content, advice, saved):
    with pytest.raises(UsageError, match=advice):
        Read(saved(content))


def test_a_wide_scale_with_no_distrust_is_reported(saved):
    [warning] = Read(saved("a,b,1\nb,c,10\n")).warnings
    assert "--trust-min" in warning
    assert Read(saved("a,b,1\nb,c,1\n")).warnings == []


def test_each_bad_row_is_reported_with_its_line_and_costs_only_itself(saved):
    lines = [
        b"src,dst,sign,ts",
        b"a,b,1,1",
        b"a,b,0,2",
        b"a,a,1,3",
        b"a,b,good,4",
        b"Lee, Ann,b,1,5",
        b'"a,b,1,6',
        b"caf\xe9,b,1,7",
        b"#tag,b,1,8",
        b"a," + b"x" * 3_000_000 + b",1,9",
        b"a,b",
        b'"#tag","b",-1,12',
    ]
    read = Read(saved(b"\n".join(lines)))
    assert read.events == [(Kind.TRUST, "a", "b", 1), (Kind.DISTRUST, "#tag", "b", 12)]
    assert read.skipped == 1
    reasons = "self_link bad_sign bad_row bad_sign bad_encoding bad_row too_large bad_sign"
    assert sorted(read.rejected) == list(enumerate(reasons.split(), 4))


def test_stray_quotes_swallow_no_rows(saved):
    good = "a,b,-1\n"
    read = Read(saved(good * 60 + '"a,b,1\n' + good + 'a,b,1"\n' + 'x","y\n' * 20_000 + good))
    assert (len(read.events), len(read.rejected)) == (62, 20_002)


def test_orders(saved, monkeypatch):
    monkeypatch.setattr(ordering, "RUN_BYTES", 2000)
    monkeypatch.setattr(ordering, "BLOCK_ROWS", 37)
    monkeypatch.setattr(text, "BLOCK_BYTES", 1000)
    rows = [(Kind.TRUST, str(n), "x", n * 7919 % 50) for n in range(1000)]
    lines = [f"{src},{dst},1,{ts}\n" for _, src, dst, ts in rows]
    files = saved("".join(lines[:600]), "a.csv"), saved("".join(lines[600:]), "b.csv")

    assert Read(*files).events == sorted(rows, key=lambda row: row[3])
    assert Read(*files, order="file").events == rows
    shuffled = Read(*files, order="shuffle").events
    assert shuffled == Read(*files, order="shuffle").events != rows
    assert sorted(shuffled) == sorted(rows)


def test_json_lines_keep_their_order_and_their_line_numbers(saved):
    event = '{{"type":"trust","src":"a","dst":"b","ts":{}}}\r\n'.format
    read = Read(saved("\ufeffnot json\n" + event(9) + "\n  \n" + event(3) + "{", "events.txt"))
    assert [ts for *_, ts in read.events] == [9, 3]
    assert read.rejected == [(1, "bad_json"), (6, "bad_json")]


@pytest.mark.parametrize(
    "content",
    [
        "user,labels,text\n007,Health|Music,runs a lot\nbob,,\n",
        '007,"Health, Music",runs a lot\nbob\n',
        "\ufeffBio;User ID;Interests\r\nruns a lot;007;\"['Health', 'Music']\"\r\n;bob;\r\n",
        '007\t["Health","Music"]\truns a lot\nbob\t\t\n',
        '{"user":"007","labels":["Health","Music"],"text":"runs a lot"}\n{"user":"bob"}\n',
    ],
)
def test_users_and_truth_files(content, saved):
    read = Read(saved(CLEAN), users=saved(content, "users"))
    expected = [("007", ["Health", "Music"], "runs a lot"), ("bob", None, None)]
    assert read.batch.select("src", "labels", "text").rows()[:2] == expected
    assert (read.events[2:], read.rejected) == (EVENTS, [])
    assert read_truth(saved(content, "truth")) == {"007": ["Health", "Music"]}


@pytest.mark.parametrize(
    "content",
    [
        "Health,Rap & Soul\nA,B,C\n",
        '\ufeff# festivals\r\n"Health"; Rap & Soul;\r\n;;\r\nA;B;C\r\n',
        "Health\tRap & Soul\nA\tB\tC",
        '["Health","Rap & Soul"]\n{"labels":["A","B","C"]}\n',
    ],
)
def test_association_files(content, saved):
    assert read_associations(saved(content)) == [["Health", "Rap & Soul"], ["A", "B", "C"]]


def test_a_label_may_hold_another_delimiter_than_its_file(saved):
    assert read_associations(saved("a;b,c\nd,e\n")) == [["a;b", "c"], ["d", "e"]]


def test_files_that_match_nothing_are_reported(saved, caplog):
    warn_once.cache_clear()
    words, path = pl.Series([["trail"], ["jazz"]]), saved("\ufeffjazz 1 0\nopera 0 1\n")
    assert mean_word_vectors(words, path).tolist() == [[0, 0], [1, 0]]
    warn_of_associations([["Jazz", "Soul"]], ["Jazz", "Soul"])
    assert not caplog.messages
    mean_word_vectors(words[:1], path)
    warn_of_associations([["jazz", "Soul"]], ["Jazz", "Soul"])
    assert [message.split()[0] for message in caplog.messages] == [
        "profiles.word2vec",
        "--associations",
    ]


ids = st.text(st.characters(exclude_categories=["Cs", "Cc"]), min_size=1, max_size=8).filter(
    lambda id: id == id.strip()
)


@given(
    st.lists(
        st.tuples(ids, ids, st.sampled_from([1, -1])).filter(lambda row: row[0] != row[1]),
        min_size=1,
        max_size=30,
    ),
    st.sampled_from(",;\t"),
    st.text('ab \n,;"', max_size=9),
)
def test_whatever_csv_writes_is_read_back_across_blocks(tmp_path_factory, rows, delimiter, note):
    content = io.StringIO()
    writer = csv.writer(content, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([("src", "dst", "sign", "note"), *((*row, note) for row in rows)])
    (path := tmp_path_factory.mktemp("logs") / "log").write_bytes(content.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "BLOCK_BYTES", 64)
        read = Read(path)
    assert read.events == [((1 - sign) // 2, src, dst, None) for src, dst, sign in rows]


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            [*',;\t |"#%\n\n\r\0{[1', "-1", "a", "src", "dst", "user", "type", "1e9", "\udcff"]
        ),
        max_size=40,
    )
)
def test_no_file_crashes_the_reader(tmp_path_factory, pieces):
    path = tmp_path_factory.mktemp("logs") / "log"
    path.write_bytes("".join(pieces).encode(errors="surrogateescape"))
    try:
        chunks = list(Logs([path]))
    except UsageError as error:
        assert str(path) in str(error)
    else:
        records = sum(len(batch) + len(letters) + skipped for batch, letters, skipped in chunks)
        assert records <= len(path.read_bytes().splitlines())
