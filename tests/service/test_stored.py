"""A service goes on from what an earlier release stored: see tests/stored."""

import hashlib
import json

import pytest

from tests.service.rig.waiting import wait_until
from tests.stored.archives import as_held, as_written, manifest_of, records, unpacked
from tests.support import link, read_records
from trustream.kafka.admin import Admin
from trustream.kafka.cluster import Cluster
from trustream.kafka.topics import ensure_topics

pytestmark = pytest.mark.kafka

START = 1_700_000_000


def produce(service, topic, some):
    producer = service.cluster.producer({})
    for partition, key, value in some:
        producer.produce(topic, value or None, key or None, partition)
    assert not producer.flush(60)


def restore(service, stored):
    """Fill the topics and --state, with the ids of these topics. Returns the journal's entries."""
    service.cluster = cluster = Cluster(service.cluster.servers, "stored")
    service.admin = Admin(cluster)
    ensure_topics(service.admin, 2)
    for name in ("events", "predictions", "dead_letters", "profiles"):
        produce(service, getattr(cluster, name), records(stored, name))

    service.folder.mkdir()
    path, manifest = manifest_of((stored / "state").rename(service.state))
    cursor = manifest["facts"]["service"]["cursor"]
    ids = service.admin.layout(list(cursor["topic_ids"])).ids
    journal = records(stored, "journal")
    for topic, old in cursor["topic_ids"].items():  # ids have one length, so no piece moves
        journal = [(0, k, v.replace(old.encode(), ids[topic].encode())) for _, k, v in journal]
    cursor["topic_ids"] = ids
    content = json.dumps({part: manifest[part] for part in ("facts", "files")}, indent=1)
    manifest["checksum"] = hashlib.sha256(content.encode()).hexdigest()
    path.write_text(json.dumps(manifest))
    path.parent.rename(service.state / f"snapshot-{0:012}")
    return journal


def test_a_service_goes_on_from_a_snapshot_and_its_journal(deploy, tmp_path):
    stored, service = unpacked("service", tmp_path / "stored"), deploy(partitions=0)
    produce(service, "stored.journal", restore(service, stored))
    published = [value for *_, value in records(stored, "predictions")]

    service.start().leading()
    wait_until(lambda: service.snapshots.numbers()[0], "a snapshot")
    ours, (_, final) = service.snapshots.newest(), manifest_of(stored / "final")
    assert as_held(ours) == as_written(stored / "final")
    assert (
        ours.facts["service"]["cursor"]["inputs"] == final["facts"]["service"]["cursor"]["inputs"]
    )

    service.send([link("trust", "u1", f"u{n}", ts=START + 3000, id=str(n)) for n in range(10, 20)])
    service.settle()
    answers = [value for _, value in service.read(service.cluster.predictions)]
    answers.sort(key=lambda value: json.loads(value)["seq"])
    assert [json.loads(value)["seq"] for value in answers] == list(range(len(published) + 10))
    assert set(answers[:-10]) == set(published)
    assert len(service.dead_letters()) == len(records(stored, "dead_letters"))


def test_a_service_begins_with_a_replays_state(service, tmp_path):
    stored = unpacked("replay-default", tmp_path / "stored")
    service.start(f"--init-from={stored / 'state'}").leading()
    assert as_held(service.snapshots.newest()) == as_written(stored / "state")
    service.send([link("trust", f"u{n}", "u1", ts=START + 1000, id=str(n)) for n in range(2, 12)])
    first = service.audit(resume=stored / "state").predictions["seq"][0]
    assert first == len(read_records(stored / "predictions.jsonl"))
