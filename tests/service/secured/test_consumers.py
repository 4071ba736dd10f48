"""The kafka-python client and the Faust app, on the secured broker."""

import asyncio
import json
import os
import secrets
import signal
import subprocess
import sys
from contextlib import closing
from itertools import islice

import msgspec
import pytest
from aiokafka import AIOKafkaConsumer
from confluent_kafka import TopicPartition
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread

from tests.service.rig.audit import read_topic
from tests.service.rig.broker import ROOT, free_port, listens
from tests.service.rig.waiting import PATIENCE, wait_until
from tests.usage.renaming import rename_member
from trustream.errors import TrustreamError, UsageError
from trustream.integrations.client import Client, LinkEvent, UserEvent
from trustream.integrations.faust import App
from trustream.kafka.access import access_of
from trustream.kafka.admin import Admin, distance
from trustream.kafka.cluster import Cluster
from trustream.kafka.producer import Records, deliver
from trustream.kafka.topics import ensure_topics
from trustream.records import DeadLetter, Prediction, Profile

pytestmark = [pytest.mark.kafka, pytest.mark.xdist_group("secured")]


def prediction(seq, dst="bob", predicted="distrust"):
    return Prediction("ann", dst, 0.25, predicted, 0.5, None, None, 3, 9, None, None, seq)


def profile(user, *labels):
    return Profile(user, list(labels), dict.fromkeys(labels, 0.5), False, [0.5], 1)


class Outputs:
    """A service's topics, written by the test so that it chooses which transactions abort."""

    def __init__(self, operator):
        self.cluster = Cluster(operator.address, f"t{secrets.token_hex(4)}")
        self.admin = Admin(self.cluster)
        ensure_topics(self.admin, 3)
        self._producer = self.cluster.producer({"transactional.id": self.cluster.prefix})
        self._producer.init_transactions(PATIENCE)
        own = [("group", "*", "Read"), ("topic", self.cluster.events, "Write")]
        own += [("topic", "moderation.alerts", each) for each in ("Create", "Write")]
        self.account = operator.account([*access_of(self.cluster, "consumer"), *own])

    def client(self, **changes):
        file = self.account.file(**changes)
        return Client(prefix=self.cluster.prefix, kafka_config=file, fetch_max_wait_ms=50)

    def write(self, *records, abort=False):
        """A user's id stands for their tombstone."""
        cluster, producer = self.cluster, self._producer
        topics = [cluster.predictions, cluster.profiles, cluster.dead_letters]
        producer.begin_transaction()
        for record in records:
            value = msgspec.json.encode(record)
            match record:
                case Prediction(src=key):
                    producer.produce(cluster.predictions, value, key)
                case Profile(user=key):
                    producer.produce(cluster.profiles, value, key)
                case DeadLetter():
                    producer.produce(cluster.dead_letters, value)
                case key:
                    producer.produce(cluster.profiles, None, key)
        producer.flush()
        (producer.abort_transaction if abort else producer.commit_transaction)(PATIENCE)
        written = self.admin.ends(topics, committed=False)
        wait_until(lambda: not distance(self.admin.ends(topics), written), "the markers")


@pytest.fixture
def outputs(operator):
    return Outputs(operator)


def test_the_client_yields_typed_committed_records_and_drops_the_forgotten(outputs):
    letter = DeadLetter("bad_json", "cut short", "events:0:7", "{")
    outputs.write(prediction(0), profile("ann", "Music"), profile("zoë", "Health"), letter)
    outputs.write(prediction(1, "aborted"), profile("aborted"), "ann", letter, abort=True)
    outputs.write(prediction(1), "zoë")
    outputs.write(prediction(2, "aborted"), abort=True)
    client = outputs.client()
    assert list(client.predictions(follow=False)) == [prediction(0), prediction(1)]
    assert list(client.dead_letters(follow=False)) == [letter]
    assert ("zoë", None) in list(client.profiles(follow=False))
    assert client.profile_table() == {"ann": profile("ann", "Music")}


def test_a_group_goes_on_with_the_first_record_that_it_did_not_finish(outputs):
    client = outputs.client()
    outputs.write(prediction(0))
    assert not list(client.predictions(group="mail", start="latest", follow=False))
    outputs.write(*map(prediction, range(1, 6)))
    with closing(client.predictions(group="mail", start="latest")) as predictions:
        assert [each.seq for each in islice(predictions, 3)] == [1, 2, 3]
    assert [each.seq for each in client.predictions(group="mail", follow=False)] == [3, 4, 5]


def test_events_land_where_publish_would_put_them_or_not_at_all(outputs):
    cluster, users = outputs.cluster, ["ann", "zoë", 7, 2**63 + 1, "用户", "bob"]
    with outputs.client() as client:
        with pytest.raises(UsageError, match="needs src and dst"):
            client.send(LinkEvent("trust", "lost", "bob"), {"type": "trust", "src": "ann"})
        client.send(*(LinkEvent("trust", user, "x") for user in users))

    async def send_from_faust():
        app = App("sender", prefix=cluster.prefix, kafka_config=outputs.account.file())
        await app.send_event(UserEvent("forget", 7))
        await app.producer.flush()
        await app.producer.stop()

    asyncio.run(send_from_faust())
    ours = outputs.admin.ends([cluster.events])[cluster.events]
    keys = [*map(str, users), "7"]
    deliver(cluster, [Records(cluster.events, keys, [b"{}"] * len(keys))])
    assert outputs.admin.ends([cluster.events])[cluster.events] == [2 * end for end in ours]
    sent = read_topic(cluster.servers, cluster.events)
    assert sorted(key.decode() for key, _ in sent) == sorted(keys * 2)
    assert (b"7", b'{"type":"forget","user":7}') in sent


def test_the_client_names_a_wrong_password_a_missing_acl_and_a_foreign_record(outputs):
    with pytest.raises(TrustreamError, match="user name or password"):
        next(outputs.client(sasl_password="hunter2hunter2").predictions())
    with pytest.raises(TrustreamError, match=r"lacks Write on topic other\.events"):
        Client(prefix="other", kafka_config=outputs.account.file()).send(UserEvent("user", "ann"))
    deliver(outputs.cluster, [Records(outputs.cluster.dead_letters, [None], [b"[]"])])
    with pytest.raises(TrustreamError, match="dead-letters:0:0 is not a DeadLetter"):
        next(outputs.client().dead_letters())


@pytest.mark.parametrize(
    ("owner", "member"),
    [(AIOKafkaConsumer, "_isolation_level"), (AIOKafkaConsumerThread, "_create_consumer")],
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_faust_app_that_would_read_aborted_records_does_not_start(
    outputs, owner, member, monkeypatch, tmp_path
):
    async def start():
        app = App("changed", kafka_config=outputs.account.file(), datadir=tmp_path)
        try:
            await app.consumer.start()
        finally:
            await app.consumer.stop()

    rename_member(monkeypatch, owner, member)
    with pytest.raises(TrustreamError, match="_isolation_level is missing or has changed"):
        asyncio.run(start())


def test_the_faust_example_joins_committed_distrust_with_live_profiles(outputs, operator, tmp_path):
    cluster, port = outputs.cluster, free_port()
    outputs.write(prediction(0), profile("ann", "Music"), profile("bob", "Health", "Music"))
    outputs.write(prediction(1, "aborted"), prediction(2), profile("bob", "Aborted"), abort=True)
    outputs.write(prediction(1, predicted="trust"), prediction(2))

    def alerts():
        if "moderation.alerts" not in operator.topics():
            return []
        return [json.loads(v) for _, v in read_topic(cluster.servers, "moderation.alerts")]

    def committed():
        places = [TopicPartition(cluster.predictions, number) for number in range(3)]
        with closing(cluster.consumer({"group.id": "moderation"})) as group:
            return max(place.offset for place in group.committed(places, PATIENCE))

    variables = {"KAFKA_CONFIG": str(outputs.account.file()), "TOPIC_PREFIX": cluster.prefix}
    example = [sys.executable, ROOT / "examples/moderation_alerts.py", "--loglevel=info"]
    with (tmp_path / "log").open("w") as log:
        worker = subprocess.Popen(
            [*example, "worker", f"--web-port={port}"],
            env=os.environ | variables,
            cwd=tmp_path,
            stdout=log,
            stderr=log,
        )

    def until(condition, what):
        wait_until(lambda: worker.poll() is not None or condition(), what)
        assert worker.poll() is None

    try:
        until(lambda: len(alerts()) >= 2, "the first alerts")
        both = {"src": "ann", "dst": "bob", "p_distrust": 0.75, "interests": ["Health", "Music"]}
        assert alerts() == [both | {"shared": ["Music"], "seq": seq} for seq in (0, 2)]
        assert listens(f"127.0.0.1:{port}")

        def has_forgotten():
            outputs.write(prediction(3))
            return alerts()[-1]["interests"] == []

        outputs.write("bob")
        until(has_forgotten, "the tombstone")
        until(lambda: committed() > 6, "a commit past the aborted records")
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(PATIENCE) == 0
    finally:
        worker.kill()
        worker.wait()
        print(logged := (tmp_path / "log").read_text())
    assert outputs.account.password not in logged
