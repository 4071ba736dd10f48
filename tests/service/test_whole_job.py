"""The service as a user runs it, with no traps."""

import gzip
import json
import math

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import trustream
from tests.service.rig import events
from tests.service.rig.waiting import wait_until

pytestmark = pytest.mark.kafka

CONTRACT_GAUGES = [
    "consumer_lag_records",
    "leader",
    "threshold",
    "window_auc",
    "window_macro_f1",
    "drift_total",
    "users",
    "links",
    "snapshot_timestamp_seconds",
    "refresh_timestamp_seconds",
    "refresh_duration_seconds",
    "refresh_f1",
]


def run_everything(service):
    return service.start("--refresh-every=1", role="all", module="trustream")


def published(service):
    records = service.read(service.cluster.predictions)
    return pl.DataFrame([json.loads(v) for _, v in records], infer_schema_length=None).sort("seq")


def check_against_recording(service):
    service.command("record", f"--out={service.folder / 'applied.jsonl.gz'}")
    replayed = trustream.replay(
        service.folder / "applied.jsonl.gz", settings={"profiles.enabled": False}
    ).predictions
    assert_frame_equal(published(service).cast(replayed.schema), replayed, check_exact=True)


def test_a_first_run_makes_its_topics_and_publishes_everything(deploy, tmp_path):
    service = deploy(partitions=None)
    process = run_everything(service).leading()
    log = tmp_path / "log.jsonl"
    people = "".join(json.dumps(event) + "\n" for event in events.community())
    log.write_text(people + events.links(0, 1000).write_ndjson() + "not an event\n")
    sending = service.command("publish", log)
    assert "log.jsonl:2201" in sending.stderr
    service.send_raw([b"{"])
    service.settle()

    assert published(service)["seq"].to_list() == list(range(1000))
    assert [letter["reason"] for letter in service.dead_letters()] == ["bad_json"]
    check_against_recording(service)
    learned = events.links(0, 1000).filter(pl.col("type") != "query")
    users = 240 + len({*learned["src"], *learned["dst"]})
    wait_until(lambda: len(service.profiles()) == users, "a profile for each user")
    wait_until(lambda: service.profiles()[events.member(4)]["labels"] == ["Music"], "a label")

    for name in CONTRACT_GAUGES:
        process.wait_for(name, least=-math.inf)
    process.wait_for("users", users)
    assert process.metric("events_total", type="follow") == 960
    assert process.metric("dead_letters_total", reason="bad_json") == 1
    assert process.metric("event_latency_seconds_count") == 2201
    assert [process.get(path)[0] for path in ("/healthz", "/readyz", "/")] == [200, 200, 404]

    status = json.loads(service.command("status", "--json", f"--state={service.state}").stdout)
    assert status["leader"].endswith(f":{process.pid}")
    assert (status["lag"], status["standbys"], status["snapshot_events"]) == (0, [], 2200)
    assert status["refresh"] >= 1
    process.stop()
    assert service.admin.members("learner").leader is None
    assert service.admin.members("refresher").leader is None
    assert trustream.load(service.state).profile(events.member(4)).labels == ["Music"]


def test_an_ambiguous_log_publishes_nothing(service, tmp_path):
    (stars := tmp_path / "stars.csv").write_text("ann,bob,5\neve,bob,1\n")
    assert "--trust-min" in service.command("publish", stars, status=2).stderr
    assert service.read(service.cluster.events) == []


@pytest.mark.data
def test_public_data_with_a_crash_in_the_middle(service, public_data, tmp_path):
    links = gzip.decompress((public_data / "signs/bitcoin_otc.jsonl.gz").read_bytes()).splitlines()
    weibo = public_data / "profiles/weibo.jsonl.gz"
    first = run_everything(service).leading()
    service.send_raw(links[:15_000], [str(json.loads(link)["src"]) for link in links[:15_000]])
    service.settle()
    (tmp_path / "rest.jsonl").write_bytes(b"\n".join(links[15_000:]))
    first.kill()
    second = run_everything(service)
    service.command("publish", tmp_path / "rest.jsonl", weibo)
    service.settle()

    sent = [json.loads(line) for line in links]
    got = published(service)
    assert got["seq"].to_list() == list(range(len(sent)))
    assert sorted(got.select("src", "dst", "actual").rows()) == sorted(
        (str(link["src"]), str(link["dst"]), link["type"]) for link in sent
    )
    check_against_recording(service)
    sent += map(json.loads, gzip.decompress(weibo.read_bytes()).splitlines())
    users = {str(event[key]) for event in sent for key in ("src", "dst", "user") if key in event}
    second.wait_for("refresh_f1", 0.5)
    wait_until(lambda: service.profiles().keys() == users, "a profile for each user")
