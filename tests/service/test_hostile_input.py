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
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

import trustream
from tests.service.rig import events
from tests.service.rig.waiting import wait_until
from tests.support import DAY, YEAR_2099, about, link
from trustream.ingest import checks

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


def check_recording(service):
    """A replay of what `record` writes gives the service's predictions. Returns that replay."""
    service.settle()
    service.command("record", f"--out={(log := service.folder / 'log.jsonl')}")
    replayed = trustream.replay(log, profiles=False)
    records = service.read(service.cluster.predictions)
    published = sorted((json.loads(value) for _, value in records), key=lambda each: each["seq"])
    assert pl.DataFrame(published, replayed.predictions.schema).equals(replayed.predictions)
    return replayed


def test_producers_whose_clocks_are_wrong(deploy):
    service = deploy(partitions=2)
    producer, topic = service.cluster.producer({}), service.cluster.events
    # As before Kafka 4, which refuses a record whose time is more than an hour ahead.
    unlimited = ConfigEntry(
        "message.timestamp.after.max.ms",
        str(2**63 - 1),
        incremental_operation=AlterConfigOpType.SET,
    )
    change = ConfigResource("topic", topic, incremental_configs=[unlimited])
    service.admin.client.incremental_alter_configs([change])[change].result()

    def send(event, kafka_time, partition=0):
        def is_taken():
            errors, stamp = [], int(kafka_time * 1000)
            how = {"timestamp": stamp, "on_delivery": lambda error, _: errors.append(error)}
            producer.produce(topic, json.dumps(event).encode(), None, partition, **how)
            producer.flush()
            return errors == [None]

        wait_until(is_taken, "the broker to take the record")

    now = time.time()
    then, soon = now - 30 * DAY, now + 10 * DAY
    for n in range(40):
        send(link("trust", f"u{n}", "hub", ts=then + n), then + n)
    # After a quiet month. What follows each forget was sent before it, or is dated before it.
    send(about("forget", "u1", ts=now - 100), now - 100)
    send(link("trust", "u1", "hub", ts=now - DAY), now - 99)
    send(link("trust", "u1", "hub", ts=soon), now - 101)
    send(link("trust", "u1", "hub", ts=YEAR_2099, id="ahead"), YEAR_2099)
    send(about("forget", "u2", ts=soon), now - 100)
    send(about("forget", "u3", ts=YEAR_2099), YEAR_2099)
    send(about("forget", "u4"), soon)
    send(about("forget", "u5", ts="noon", id=[]), now - 100)
    for n in range(2, 6):
        send(link("trust", f"u{n}", "hub", ts=now - 101), now - 99)
    service.start()
    service.settle()
    users = [f"u{n}" for n in range(1, 6)]
    first = check_recording(service)
    assert not first.model.engine.knows(users).any()
    assert first.predictions.filter(id="ahead")["ts"].item() == YEAR_2099

    for user in users[1:]:
        send(link("trust", user, "hub", ts=time.time()), time.time(), partition=1)
    assert check_recording(service).model.engine.knows(users[1:]).all()
    assert service.dead_letters() == []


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
    answered = check_recording(service).predictions["id"]
    assert answered.to_list() == pl.concat(sent["id"] for sent in service.sent[1:]).to_list()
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
