"""A mapping and a scale reach every way in, and huge input stays out of memory."""

import gzip
import json
import signal
import subprocess
import sys
import time
import tracemalloc

import polars as pl
import pytest
from typer.testing import CliRunner

import trustream
from tests.support import about, link, write_events
from trustream.cli import app
from trustream.ingest.files import text
from trustream.ingest.files.logs import Logs

MAPPING = """
profiles.enabled = false
[[sources]]
topic = "ratings"
src = "by.id"
dst = "seller"
sign = { field = "stars", trust_min = 4, distrust_max = 2 }
"""
REVIEWS = [{"by": {"id": n}, "seller": f"s{n % 5}", "stars": n % 5 + 1} for n in range(50)]


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def test_replay_apply_evaluate_and_preview_share_the_mapping(tmp_path):
    (config := tmp_path / "config.toml").write_text(MAPPING)
    log = write_events(tmp_path / "log", REVIEWS)
    result = trustream.replay(log, config=config)
    assert (result.summary["events"], result.summary["skipped"]) == (40, 10)
    applied = trustream.Model(result.model.settings).apply(pl.DataFrame(REVIEWS))
    assert applied.equals(result.predictions)
    report = run("evaluate", log, "--config", config, "--models=default", "--splits=1", "--json")
    assert json.loads(report)["stream"]["links"] == 40
    shown = run("preview", log, "--config", config, "--limit=3").splitlines()
    assert shown[1::2] == [
        '  -> {"type":"distrust","src":"0","dst":"s0"}',
        '  -> {"type":"distrust","src":"1","dst":"s1"}',
        "  -> skipped",
    ]


def test_a_resumed_replay_reads_ratings_as_the_first_did(tmp_path):
    ratings = pl.DataFrame({"src": [1, 2, 3], "dst": 9, "rating": [2, 5, 9]})
    first = trustream.replay(ratings, profiles=False, trust_min=7, distrust_max=3)
    first.model.save(tmp_path)
    second = trustream.replay(ratings, resume=tmp_path)
    assert second.predictions["actual"].to_list() == ["distrust", "trust"]
    assert "--trust-min 7" in second.warnings[0]


def test_a_state_keeps_a_mappings_scale_unless_another_log_had_signs(tmp_path):
    (config := tmp_path / "config.toml").write_text(MAPPING)
    trustream.replay(pl.DataFrame(REVIEWS), tmp_path / "out", config=config)
    stars = pl.DataFrame({"src": [1, 2, 3], "dst": 9, "stars": [2, 3, 5]})
    resumed = trustream.replay(stars, resume=tmp_path / "out" / "state")
    assert resumed.predictions["actual"].to_list() == ["distrust", "trust"]

    log = write_events(tmp_path / "log", REVIEWS)
    signs = pl.DataFrame({"src": [1, 2], "dst": 9, "sign": [1, -1]})
    assert trustream.replay(log, config=config).model.scale == (4, 2)
    assert trustream.replay([log, signs], config=config).model.scale is None


def test_a_table_of_users_does_not_turn_back_the_time_of_a_forget(tmp_path):
    earlier = write_events(tmp_path / "earlier", [link("trust", "ann", "bob", ts=100)])
    trustream.replay(earlier, profiles=False).model.save(tmp_path / "state")
    log = [about("forget", "ann"), link("trust", "ann", "eve", ts=50)]
    users = pl.DataFrame({"user": ["bob"], "labels": ["Jazz"]})
    result = trustream.replay(
        write_events(tmp_path / "log", log), resume=tmp_path / "state", users=users
    )
    assert not result.model.engine.knows(["ann"])[0]


def test_ctrl_c_ends_a_wait_for_a_silent_pipe():
    # A background job ignores Ctrl-C, and so would its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    command = [sys.executable, "-m", "trustream", "preview", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as waiting:
        waiting.stdin.write(b"a,b,-1\n" * 100_000)  # more than a pipe holds, so it is being read
        waiting.stdin.flush()
        time.sleep(0.5)
        waiting.send_signal(signal.SIGINT)
        assert waiting.wait(30) == 130


@pytest.mark.parametrize(
    ("good", "start"),
    [(b"a,b,-1\n", b""), (b"a,b,-1\n", b'"'), (b'{"type":"query","src":1,"dst":2}\n', b'{"a":"')],
)
def test_a_huge_record_is_refused_without_being_held(good, start, tmp_path):
    size = 30 * text.BLOCK_BYTES
    (log := tmp_path / "log").write_bytes(
        gzip.compress(good * 3 + start + b"x" * size + b"\n" + good, 1)
    )
    tracemalloc.start()
    try:
        chunks = list(Logs([log]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [letter.reason for chunk in chunks for letter in chunk.dead_letters] == ["too_large"]
    assert sum(len(chunk.batch) for chunk in chunks) == 4
    assert peak < size / 2
