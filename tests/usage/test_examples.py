"""The examples in the README, the manual and `--help`. Those with `>>>` run as doctests."""

import io
import re
import runpy
import shlex
import shutil
import signal
from datetime import UTC, datetime
from pathlib import Path

import fastavro
import polars as pl
import pytest
from typer.main import get_command
from typer.testing import CliRunner
from xopen import xopen

import trustream
from tests.support import about, write_events
from trustream.cli import app
from trustream.demo import Community

pytestmark = pytest.mark.xdist_group("examples")

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
COMMANDS = get_command(app).commands
NEEDS_A_BROKER = re.compile(r"^(run|status|publish|record|topics(?! --print))|--bootstrap-servers")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


def commands(text):
    """The arguments of each call of trustream, up to any pipe, redirection or comment."""
    calls = re.findall(r"^ *(?:Example: )?trustream ([^|>&\n]+)", text.replace("\\\n", ""), re.M)
    return [shlex.split(call, comments=True) for call in calls]


def shell_examples(page):
    return commands("".join(blocks(page, "sh")))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The files that the examples suppose a reader to have."""
    folder = tmp_path_factory.mktemp("examples")
    named = pl.col("src", "dst").replace({"u0": "ann", "u1": "bob"})
    links = Community(40).links(400).with_columns(named)
    ratings = links.select(
        "src", "dst", rating=pl.when(type="trust").then(5).otherwise(-5), ts="ts"
    )
    for name in ("ratings.csv", "ratings.csv.gz"):
        with xopen(folder / name, "wb") as file:
            file.write(ratings.write_csv().encode())
    links.select("src", "dst").write_csv(
        folder / "follows.txt", separator=" ", include_header=False
    )
    (folder / "users.csv").write_text("user,labels\nann,Health\nbob,Music\n")
    for name in ("today.jsonl", "history.jsonl"):
        write_events(folder / name, [about("user", "ann", labels=["Health"]), *links.to_dicts()])
    trustream.replay(folder / "history.jsonl", folder / "out")
    return folder


@pytest.fixture
def at_a_prompt(folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "here"))
    # A command sets up its whole process, which here is that of the other tests too.
    monkeypatch.setattr("trustream.compilation.use_cache", lambda: None)
    monkeypatch.setattr(signal, "signal", lambda *_: None)


@pytest.mark.parametrize("name", sorted(name for name, page in PAGES.items() if "```" in page))
def test_the_examples_that_need_no_broker_run(name, at_a_prompt):
    page = PAGES[name]
    if settings := blocks(page, "toml"):
        Path("trustream.toml").write_text(settings[0])
    if name == "sources.md":
        Path("ratings.csv").write_text("rater.id,seller,stars,created\n7,bob,5,2024-01-31\n")
    for arguments in shell_examples(page):
        if arguments == ["demo"] and "demo-out/state" not in page:
            continue  # it has tests of its own, and nothing here reads what it learns
        if not NEEDS_A_BROKER.search(" ".join(arguments)):
            done = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert (done.exit_code, bool(done.stdout)) == (0, True), (arguments, done.output)
    for code in blocks(page, "python"):
        if ">>>" not in code and "9092" not in code:
            exec(code, {"trustream": trustream})


def test_every_example_is_a_valid_command_line():
    helps = [command.help for command in COMMANDS.values()]
    examples = commands("\n".join(helps)) + shell_examples("".join(PAGES.values()))
    assert len(examples) > 2 * len(COMMANDS)
    for name, *arguments in examples:
        if not name.startswith("-"):
            COMMANDS[name].make_context(name, arguments)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_gives_an_example(name):
    shown = CliRunner().invoke(app, [name, "--help"]).stdout
    assert name in [arguments[0] for arguments in commands(shown)]


REVIEW = {
    "buyer": {"id": 7},
    "seller": "bob",
    "stars": 5,
    "verified": True,
    "written": datetime(2024, 1, 31, tzinfo=UTC),
}


@pytest.mark.parametrize("place", ["manual", "example"])
def test_an_avro_decoder_reads_a_registrys_record_exactly_or_not_at_all(place):
    names = runpy.run_path(str(ROOT / "examples/avro/reviews.py"))
    body = io.BytesIO()
    fastavro.schemaless_writer(body, names["SCHEMA"], REVIEW)
    if place == "manual":
        names = {"SCHEMA": names["SCHEMA"]}
        (snippet,) = blocks(PAGES["sources.md"], "python")
        exec(snippet, names)
    decode, record = names["decode"], b"\0\0\0\0\1" + body.getvalue()
    assert decode(record) == REVIEW
    for wrong, message in [
        (b"\0\0\0\0\2" + body.getvalue(), "schema"),
        (body.getvalue(), "schema"),
        (record + b"\0", "left over"),
    ]:
        with pytest.raises(ValueError, match=message):
            decode(wrong)
    with pytest.raises((EOFError, IndexError)):
        decode(record[:-2])
