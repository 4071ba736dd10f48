"""What consumers get without a broker: schemas, light imports and clear refusals."""

import asyncio
import importlib
import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from faust.transport.drivers import aiokafka as driver
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from typer.testing import CliRunner

from tests.usage.renaming import rename_member
from trustream.cli import app
from trustream.errors import TrustreamError, UsageError
from trustream.ingest.json_events import decode_events
from trustream.integrations.client import Client
from trustream.integrations.faust import App
from trustream.integrations.serialization import OUTPUTS, encode_event
from trustream.records import LINK_TYPES, USER_TYPES, Profile

DOCS = Path(__file__).parents[2] / "docs"
SCHEMAS = {path.stem: json.loads(path.read_text()) for path in DOCS.glob("schemas/*.json")}


def is_valid(name, record):
    return Draft202012Validator(SCHEMAS[name]).is_valid(record)


@pytest.mark.parametrize("name", ["event", *OUTPUTS])
def test_the_published_schemas_are_current(name):
    printed = json.loads(CliRunner().invoke(app, ["schema", name]).stdout)
    Draft202012Validator.check_schema(printed)
    assert SCHEMAS[name] == printed, f"run: trustream schema {name} > docs/schemas/{name}.json"


def test_each_example_in_the_docs_fits_one_schema():
    lines = re.findall(r"^\{.*\}$", (DOCS / "events.md").read_text(), re.MULTILINE)
    fits = [[name for name in SCHEMAS if is_valid(name, json.loads(line))] for line in lines]
    assert all(len(names) == 1 for names in fits)
    assert {names[0] for names in fits} == SCHEMAS.keys()


def test_real_outputs_fit_their_schemas(tmp_path):
    links = [{"type": t, "src": n, "dst": n + 1} for n, t in enumerate(LINK_TYPES)]
    users = [{"type": "user", "user": n, "labels": [f"label {n % 2}"]} for n in range(4)]
    log = tmp_path / "log.jsonl"
    log.write_text("\n".join(map(json.dumps, [*users, *links, {"type": "like"}])))
    words = ["replay", str(log), f"--out={tmp_path / 'out'}", "--preset=paper"]
    CliRunner().invoke(app, words, catch_exceptions=False)
    files = {"prediction": "predictions", "profile": "profiles", "dead-letter": "rejected"}
    for name, file in files.items():
        lines = (tmp_path / f"out/{file}.jsonl").read_text().splitlines()
        assert lines
        for record in map(json.loads, lines):
            assert is_valid(name, record)
            assert list(record) == SCHEMAS[name]["required"]


ids = st.none() | st.text(max_size=3) | st.integers() | st.just(1.5)


@given(
    st.fixed_dictionaries(
        {"type": st.sampled_from([*LINK_TYPES, *USER_TYPES, "like"])},
        optional={"src": ids, "dst": st.just("someone else"), "user": ids, "other": ids},
    )
)
def test_the_schema_the_client_and_the_service_agree_on_what_an_event_is(event):
    batch = decode_events([json.dumps(event).encode()], [0]).batch
    assert is_valid("event", event) == bool(len(batch))
    if len(batch):
        key, value = encode_event(event)
        assert key.decode() == batch["src"].item()
        assert decode_events([value], [0]).batch.equals(batch)
    else:
        with pytest.raises(UsageError):
            encode_event(event)


def test_consumers_load_neither_jax_nor_polars():
    code = (
        "import sys, trustream.integrations.client, trustream.integrations.faust;"
        "sys.exit(' '.join({'jax', 'polars'} & sys.modules.keys()) or None)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("extra", "library"), [("client", "kafka"), ("faust", "faust")])
def test_a_missing_extra_is_named(monkeypatch, extra, library):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"trustream.integrations.{extra}")
    with pytest.raises(ImportError, match=f"extra `{extra}`"):
        importlib.import_module(f"trustream.integrations.{extra}")


def test_the_client_refuses_to_read_uncommitted_records():
    with pytest.raises(UsageError, match="isolation_level"):
        Client("127.0.0.1:1", isolation_level="read_uncommitted")


@pytest.mark.parametrize("member", ["_new_consumer_thread", "_read_offset", "_add_gap"])
def test_a_faust_whose_consumer_has_changed_is_refused(member, monkeypatch):
    async def make_consumer():
        return App("test", "127.0.0.1:1").consumer

    assert asyncio.run(make_consumer())
    rename_member(monkeypatch, driver.Consumer, member)
    with pytest.raises(TrustreamError, match="cannot read committed records only"):
        asyncio.run(make_consumer())


def test_faust_serves_no_page_beyond_loopback():
    settings = App("test", "127.0.0.1:1").conf
    assert (settings.web_enabled, settings.web_bind) == (False, "127.0.0.1")


def test_a_faust_topic_gives_typed_profiles_and_none_for_a_tombstone():
    faust_app = App("test", "127.0.0.1:1", prefix="ours")
    topic, profile = faust_app.profiles(), Profile("zoë", ["Music"], {"Music": 1.0}, True, [], 1)
    assert topic.topics == ("ours.profiles",)
    for value, expected in [(msgspec.json.encode(profile), profile), (None, None)]:
        message = SimpleNamespace(key="zoë".encode(), value=value)
        assert topic.schema.loads_key(faust_app, message) == "zoë"
        assert topic.schema.loads_value(faust_app, message) == expected
