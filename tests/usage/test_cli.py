"""The commands, run as a user runs them."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest

from tests.support import about, cli, link, read_records, write_events
from trustream.demo import Community
from trustream.records import DeadLetter, Prediction, Profile

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    out = tmp_path_factory.mktemp("demo")
    return out, cli("demo", "--out", out).stdout


@pytest.fixture
def ratings(tmp_path):
    Community(50).links(400).write_csv(path := tmp_path / "ratings.csv")
    return path


pytestmark = pytest.mark.xdist_group("cli")


def test_the_demo_learns_and_writes_the_documented_records(demo):
    out, printed = demo
    summary = json.loads((out / "summary.json").read_text())
    predictions, profiles = (
        read_records(out / f"{name}.jsonl") for name in ("predictions", "profiles")
    )
    assert summary["auc"] > 0.7
    assert summary["profile_f1"] > 0.8
    assert f"{summary['auc']:.3f}" in printed
    assert [each["seq"] for each in predictions] == list(range(summary["predictions"]))
    assert len(profiles) == summary["users"] == 2000
    assert tuple(predictions[0]) == Prediction.__struct_fields__
    assert tuple(profiles[0]) == Profile.__struct_fields__


def test_the_demo_ends_with_what_to_look_at(demo):
    out, printed = demo
    last = read_records(out / "predictions.jsonl")[-1]
    assert re.search(rf"^{last['src']} +{last['dst']} +{last['p_trust']:.3f}", printed, re.M)
    assert "(decided)" in printed
    assert printed.endswith(f"{out / 'report.html'}\n")
    assert "Drift was noticed" in (out / "report.html").read_text()


def test_the_readme_shows_the_demos_scores(demo):
    manual = (ROOT / "README.md").read_text()
    for name in ("events applied", "AUC", "macro-F1"):
        shown, measured = (
            float(re.search(rf"^{name} +([\d.,]+)", text, re.MULTILINE)[1].replace(",", ""))
            for text in (manual, demo[1])
        )
        assert shown == pytest.approx(measured, abs=0.005)


def test_look_ups_answer_from_the_saved_state(demo):
    state = demo[0] / "state"
    answer = json.loads(cli("predict", "u1", "stranger", "--state", state, "--json").stdout)
    assert answer["src_seen"] > 0 == answer["dst_seen"]
    assert f"{answer['p_trust']:.3f}" in cli("predict", "u1", "stranger", "--state", state).stdout
    profile = read_records(demo[0] / "profiles.jsonl")[5]
    assert json.loads(cli("profile", profile["user"], "--state", state, "--json").stdout) == profile
    assert "no profile" in cli("profile", "stranger", "--state", state, status=1).stderr
    assert f"Did you mean {state}" in cli("predict", "a", "b", "--state", demo[0], status=2).stderr


def test_a_resumed_replay_equals_an_unbroken_one(tmp_path):
    community = Community(60)
    users = [about("user", f"u{n}", labels=["ABC"[n % 3]]) for n in range(30)]
    stream = [*users, *community.links(900, follows=0.3).to_dicts()]
    stream.insert(300, about("forget", "u3", ts=1_700_000_700))
    (associations := tmp_path / "associations.csv").write_text("A,B\n")
    options = "--set", "signs.rank=4", "--associations", associations
    whole, parts = tmp_path / "whole", tmp_path / "parts"

    cli("replay", write_events(tmp_path / "all.jsonl", stream), "--out", whole, *options)
    cli("replay", write_events(tmp_path / "a.jsonl", stream[:500]), "--out", parts, *options)
    first = (parts / "predictions.jsonl").read_text()
    rest = write_events(tmp_path / "b.jsonl", stream[500:])
    cli("replay", rest, "--out", parts, "--resume", parts / "state")

    assert (
        first + (parts / "predictions.jsonl").read_text()
        == (whole / "predictions.jsonl").read_text()
    )
    assert (parts / "profiles.jsonl").read_text() == (whole / "profiles.jsonl").read_text()


def test_bad_lines_are_set_aside_and_the_run_goes_on(tmp_path):
    piped = "a,b,1\nb,b,1\nc,d,0\nd,e,\x1b[2J\ne,f,-1\ng,h,1\n"
    done = cli(
        "replay", "-", "--out", tmp_path, "--no-profiles", "--set", "caps.users=4", input=piped
    )
    summary = json.loads((tmp_path / "summary.json").read_text())
    rejected = read_records(tmp_path / "rejected.jsonl")
    assert (summary["events"], summary["skipped"], summary["rejected"]) == (2, 1, 3)
    assert [(each["origin"], each["reason"]) for each in rejected] == [
        ("standard input:2", "self_link"),
        ("standard input:4", "bad_sign"),
        ("standard input:6", "too_many_users"),
    ]
    assert (tuple(rejected[0]), rejected[0]["raw"]) == (DeadLetter.__struct_fields__, "b,b,1")
    assert "3 rejected" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr


def test_a_failed_run_leaves_the_earlier_output_as_it_was(ratings, tmp_path):
    out = tmp_path / "out"
    cli("replay", ratings, "--out", out, "--no-profiles")
    before = {path: path.is_file() and path.read_bytes() for path in out.rglob("*")}

    (bad := tmp_path / "bad.jsonl").write_text('{"type":"like"}\n')
    assert "no valid event" in cli("replay", bad, "--out", out, status=2).stderr
    assert (
        "cannot open" in cli("replay", ratings, tmp_path / "absent", "--out", out, status=2).stderr
    )
    assert "its own input" in cli("replay", out / "rejected.jsonl", "--out", out, status=2).stderr

    command = [sys.executable, "-m", "trustream", "replay", "-", "--out", out]
    # A shell has its background jobs ignore Ctrl-C, and their children inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as running:
        running.stdin.write((json.dumps(link("trust", "a", "b")) + "\n").encode() * 200_000)
        while not any(path.stat().st_size for path in out.glob(".*/*/predictions.jsonl")):
            time.sleep(0.05)
        running.send_signal(signal.SIGINT)
        assert running.wait() == 130
        assert running.stderr.read().strip() == b""
    assert {path: path.is_file() and path.read_bytes() for path in out.rglob("*")} == before


def test_parquet_holds_the_same_predictions_and_replaces_the_other_format(ratings, tmp_path):
    cli("replay", ratings, "--out", tmp_path, "--no-profiles")
    lines = read_records(tmp_path / "predictions.jsonl")
    cli("replay", ratings, "--out", tmp_path, "--format", "parquet")
    table = pl.read_parquet(tmp_path / "predictions.parquet")
    assert table.equals(pl.DataFrame(lines, table.schema))
    assert len(pl.read_parquet(tmp_path / "profiles.parquet")) == len(
        {*table["src"], *table["dst"]}
    )
    assert not (tmp_path / "predictions.jsonl").exists()


def test_a_terminal_gets_a_progress_bar(ratings, tmp_path):
    reader, terminal = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "trustream",
        "replay",
        ratings,
        "--out",
        tmp_path,
        "--no-profiles",
    ]
    shown = b""
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as running:
        os.close(terminal)
        with suppress(OSError):  # how a terminal ends
            while more := os.read(reader, 1 << 16):
                shown += more
    assert running.returncode == 0
    assert "━" in shown.decode(errors="ignore")


def test_a_pipe_gets_plain_lines(demo):
    refusal = cli(
        "replay", f"--{'x' * 200}", status=2, env=os.environ | {"FORCE_COLOR": "1"}
    ).stderr
    assert f"--{'x' * 200}" in refusal
    assert "\x1b" not in refusal + demo[1]
    assert not re.search(" $", demo[1], re.MULTILINE)


def test_a_reader_that_leaves_early_is_no_error():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "trustream", "config"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    assert done.stderr == b""


def test_a_failure_of_the_system_is_one_line(ratings):
    assert cli("demo", "--out", ratings, status=1).stderr == f"error: {ratings}: File exists\n"


def test_the_version_is_the_packages():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert cli("--version").stdout == f"trustream {project['version']}\n"


def test_flags_outrank_variables_which_outrank_the_file(tmp_path):
    (file := tmp_path / "settings.toml").write_text(
        "\ufeff[signs]\r\nrank = 3\r\nrate = 0.3\r\nradius = 3\r\n"
    )
    variables = {
        "TRUSTREAM_SIGNS__RANK": "4",
        "TRUSTREAM_SIGNS_RATE": "0.25",
        "TRUSTREAM_PORT": "80",
    }
    printed = cli(
        "config", "--config", file, "--set", "signs.rank=5", env=os.environ | variables
    ).stdout
    signs = tomllib.loads(printed)["signs"]
    assert (signs["rank"], signs["rate"], signs["radius"]) == (5, 0.25, 3)
    file.write_text(printed)
    assert cli("config", "--config", file).stdout == printed


@pytest.mark.parametrize(
    ("assignment", "named"),
    [("signs.rnak=4", "signs.rank"), ("signs.rank=0", "signs.rank"), ("signs.rank", "KEY=VALUE")],
)
def test_a_bad_setting_is_named(assignment, named):
    assert named in cli("config", "--set", assignment, status=2).stderr


def test_evaluate_compares_models_on_links_and_labels(tmp_path):
    users = [about("user", f"u{n}", labels=[f"[b]{n % 6}"]) for n in range(120)]
    log = write_events(tmp_path / "log.jsonl", [*users, *Community(120).links(3000).to_dicts()])
    report = json.loads(
        cli("evaluate", log, "--splits", 2, "--models", "default,paper", "--json").stdout
    )
    assert list(report["profiles"]["models"]) == ["default", "gcn-ia"]
    for protocol, splits in (("stream", 1), ("held_out", 2)):
        default, paper = (report[protocol]["models"][name]["auc"] for name in ("default", "paper"))
        assert report[protocol]["splits"] == splits
        assert default["mean"] > paper["mean"] > 0.6
        assert (default["spread"] > 0) == (splits > 1)

    (truth := tmp_path / "truth.csv").write_text("user,labels\nu1,[b]1\nu2,[b]2\n")
    printed = cli("evaluate", log, "--truth", truth, "--models", "paper", "--splits", 2).stdout
    assert f"{report['stream']['models']['paper']['auc']['mean']:.2f}"[:3] in printed
    assert "2 users" in printed
    assert "[b]1" in printed
    assert "gcn" in cli("evaluate", log, "--models", "forest", status=2).stderr


def test_help_loads_no_heavy_library():
    code = "import sys, trustream.cli; print({'jax', 'polars', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.data
@pytest.mark.parametrize(
    ("name", "events", "rejected"),
    [
        ("soc-sign-bitcoinalpha.csv.gz", 24_186, 0),
        ("soc-sign-bitcoinotc.csv.gz", 35_592, 0),
        ("soc-sign-Slashdot090221.txt.gz", 549_202, 0),
        ("out.epinions.gz", 840_799, 573),
    ],
)
def test_published_edge_lists_replay_as_they_are(name, events, rejected, public_data, tmp_path):
    cli(
        "replay",
        public_data / "published" / name,
        "--out",
        tmp_path,
        "--no-profiles",
        "--format",
        "parquet",
    )
    summary = json.loads((tmp_path / "summary.json").read_text())
    times = pl.read_parquet(tmp_path / "predictions.parquet")["ts"]
    assert (summary["events"], summary["rejected"], len(times)) == (events, rejected, events)
    assert times.is_sorted()
    assert summary["auc"] > 0.9
