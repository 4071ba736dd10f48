"""A service goes on from what an earlier release stored: see tests/stored."""

import json

import pytest

from tests.service.rig.broker import free_port
from tests.service.rig.process import LOOPBACK
from tests.service.rig.waiting import wait_until
from tests.stored.archives import as_held, as_written, manifest_of, records, rewrite, unpacked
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
    rewrite(path, manifest)
    path.parent.rename(service.state / f"snapshot-{0:012}")
    return journal


def test_a_service_goes_on_from_a_snapshot_and_its_journal(deploy, tmp_path):
    stored, service = unpacked("service", tmp_path / "stored"), deploy(partitions=0)
    journal, http = restore(service, stored), f"127.0.0.1:{free_port()}"
    published = [value for *_, value in records(stored, "predictions")]

    def look_up(src, dst):
        with LOOPBACK.open(f"http://{http}/v1/trust?src={src}&dst={dst}", timeout=30) as response:
            return json.load(response)

    # As in a rolling upgrade, a new server follows while the earlier release is still writing.
    produce(service, service.cluster.journal, journal[:-6])
    server = service.start(f"--http={http}", role="server").ready()
    produce(service, service.cluster.journal, journal[-6:])
    wait_until(lambda: look_up("u2", "new8")["standing"] == "distrust", "the last stored event")
    leader = service.start().leading()
    wait_until(lambda: service.snapshots.numbers()[0], "a snapshot")
    ours, (_, final) = service.snapshots.newest(), manifest_of(stored / "final")
    assert as_held(ours) == as_written(stored / "final")
    assert (
        ours.facts["service"]["cursor"]["inputs"] == final["facts"]["service"]["cursor"]["inputs"]
    )

    # The release had barred the first three until 2099.
    users = ["u7", "u9", "u41", *(f"u{n}" for n in range(10, 16))]
    fresh = [link("trust", user, "u1", ts=START + 3000) for user in users]
    service.send([link("trust", "u41", "u2", ts=START + 2000), *fresh])
    service.settle()
    answers = [value for _, value in service.read(service.cluster.predictions)]
    answers.sort(key=lambda value: json.loads(value)["seq"])
    assert [json.loads(value)["seq"] for value in answers] == list(range(len(published) + 10))
    assert set(answers[:-10]) == set(published)
    assert len(service.dead_letters()) == len(records(stored, "dead_letters"))
    wait_until(lambda: all(look_up(u, "u1")["standing"] for u in users), "the server to follow")
    assert look_up("u41", "u2")["standing"] is None
    assert server.metric("divergences_total") == leader.metric("divergences_total") == 0

    # The earlier release reads a key as two numbers, and stops at any other.
    keys = [key for key, _ in service.read(service.cluster.journal)]
    assert {key.count(b"/") for key in keys[len(journal) :]} == {2}


def test_a_service_begins_with_a_replays_state(service, tmp_path):
    stored = unpacked("replay-default", tmp_path / "stored")
    service.start(f"--init-from={stored / 'state'}").leading()
    assert as_held(service.snapshots.newest()) == as_written(stored / "state")
    service.send([link("trust", f"u{n}", "u1", ts=START + 1000, id=str(n)) for n in range(2, 12)])
    first = service.audit(resume=stored / "state").predictions["seq"][0]
    assert first == len(read_records(stored / "predictions.jsonl"))
