"""No input can stop the service, or make it grow without bound."""

import json
import re
import resource
import time
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.service.rig import events
from tests.service.rig.waiting import wait_until
from trustream.codec import checks

pytestmark = pytest.mark.kafka

INVALID = {
    None: "bad_json",
    b"\xff\xfe{": "bad_json",
    b'{"type":"trust","src":"\xff","dst":"b"}': "bad_json",
    b'{"type":"wink","src":"a","dst":"b"}': "unknown_type",
    b'{"type":"trust","src":"a","dst":"a"}': "self_link",
    b'{"type":"trust","src":"a"}': "missing_field",
    b'{"type":"trust","src":"a","dst":"b","ts":"noon"}': "bad_time",
    b'{"type":"trust","src":["a"],"dst":"b"}': "missing_field",
    b'{"type":"trust","x":' + b"[" * 100_000: "too_large",
    b"\x01" * 990_000: "too_large",
}


def test_largest_invalid_and_absurd_events(deploy):
    service = deploy(partitions=1)
    # Each of these bytes takes six in JSON.
    long_id = "\x01" * (checks.MAX_ID_BYTES - 4)
    largest = {
        "type": "user",
        "text": "x" * checks.MAX_TEXT_BYTES,
        "labels": [f"{n:0200}" for n in range(checks.MAX_LABELS)],
        "vector": [0.5] * checks.MAX_VECTOR,
    }
    times = [0.0, -1e18, 1e300, 5e-324, 4.2e9, 1.0]
    # Sent before the learner starts, so that they make one batch of many megabytes.
    service.send([largest | {"user": f"big{n}", "ts": 1.7e9} for n in range(12)])
    lengthened = {name: long_id + pl.col(name) for name in ("src", "dst", "id")}
    service.send(events.links(0, 400).with_columns(**lengthened))
    service.send_raw(list(INVALID) * 3)
    service.send(events.links(400, 600).with_columns(ts=pl.Series(times * 100)))
    began = time.time()
    first = service.start()
    service.settle()
    first.kill()
    second = service.start()
    service.send_links()
    service.audit()
    assert "Trying again" not in first.log + second.log

    letters = service.dead_letters()
    assert [letter["reason"] for letter in letters] == list(INVALID.values()) * 3
    assert letters[0]["origin"] == f"{service.cluster.events}:0:412"
    outputs = [service.cluster.predictions, service.cluster.journal]
    assert service.admin.offsets_at(outputs, began) == service.admin.starts(outputs)


def test_an_event_without_a_time_has_its_records_time_in_every_copy(deploy):
    service = deploy(partitions=1)
    producer = service.cluster.producer({})
    producer.produce(
        service.cluster.events,
        b'{"type":"trust","src":"a","dst":"b"}',
        timestamp=(stamp := int(time.time()) * 1000 - 60_500),
    )
    producer.flush()
    service.start()
    service.settle()
    [(_, prediction)] = service.read(service.cluster.predictions)
    service.command("record", f"--out={service.folder / 'log.jsonl'}")
    recorded = (service.folder / "log.jsonl").read_text()
    assert json.loads(prediction)["ts"] == json.loads(recorded)["ts"] == stamp / 1000


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_flood_of_new_ids_and_a_forgotten_hub_under_a_memory_cap(deploy):
    service, cap, flood = deploy(partitions=1), 100_000, 300_000
    learner = service.start(f"--set=caps.users={cap}", "--set=service.snapshot_every=1").leading()
    fans = pl.DataFrame({"type": "trust", "src": np.arange(cap - 1), "dst": "hub", "ts": 1e9})
    service.send(fans.with_columns(pl.format("fan{}", pl.col("src")), id=pl.col("src").cast(str)))
    service.settle()
    used = int(re.search(r"VmData:\s*(\d+)", Path(f"/proc/{learner.pid}/status").read_text())[1])
    resource.prlimit(learner.pid, resource.RLIMIT_DATA, (used * 1024 + 400 * 2**20,) * 2)

    # Together these ids are as large as the memory that is left.
    stranger = b'{"type":"trust","src":"%0700d","dst":"x%0700d"}'
    service.send_raw([stranger % (n, n) for n in range(flood)])
    service.send([{"type": "forget", "user": "hub", "ts": 1.1e9}])
    service.send([{"type": "trust", "src": "fan1", "dst": "newcomer", "ts": 1.2e9, "id": "last"}])
    replayed = service.audit(settings={"caps.users": cap})
    assert replayed.predictions["id"][-1] == "last", "a forget passes the cap, and makes room"
    assert Counter(letter["reason"] for letter in service.dead_letters()) == {
        "too_many_users": flood
    }
    wait_until(
        lambda: len(service.snapshots.newest().arrays["pairs"]) == 1, "the hub's links to go"
    )
    assert learner.metric("users") == cap
    assert learner.metric("snapshot_failures_total") == 0
