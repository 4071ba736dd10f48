"""Brokers that refuse, answer in part, lack a feature, or hold topics with unsafe settings."""

import copy
import math
import os
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest
from confluent_kafka import KafkaError, KafkaException, Uuid
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourceType,
)

from tests.service.rig.broker import free_port
from tests.service.rig.waiting import wait_until
from trustream.errors import TrustreamError
from trustream.kafka import admin as admins
from trustream.kafka import topics
from trustream.kafka.admin import Admin, TopicLayout
from trustream.kafka.cluster import Cluster
from trustream.kafka.errors import BrokerError, failure
from trustream.kafka.journal import Claim, Cursor
from trustream.kafka.producer import Records, TransactionalProducer
from trustream.kafka.topics import ensure_topics, unsafe_topics
from trustream.service import health, inputs

pytestmark = pytest.mark.kafka


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(admins, "ATTEMPT_SECONDS", 0.5)
    monkeypatch.setattr(admins, "DEADLINE", 1)
    monkeypatch.setattr(admins, "FAILOVER_SECONDS", 1)


def rewrite(monkeypatch, method, change):
    """Every admin client passes the broker's real answers to `method` through `change`."""
    original = getattr(AdminClient, method)

    def changed(*arguments, **options):
        futures = original(*arguments, **options)
        for key, future in futures.items():
            if not future.exception():
                answer, futures[key] = change(future.result()), Future()
                is_error = isinstance(answer, Exception)
                (futures[key].set_exception if is_error else futures[key].set_result)(answer)
        return futures

    monkeypatch.setattr(AdminClient, method, changed)


def configure(service, topic, name, value):
    entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
    service.admin.ask(lambda client, _: client.incremental_alter_configs([resource]))
    wait_until(lambda: topics._settings(service.admin, topic)[name] == value, "the setting")


def permanent(work):
    with pytest.raises(TrustreamError) as raised:
        work()
    assert not isinstance(raised.value, BrokerError), raised.value
    return str(raised.value)


@pytest.mark.parametrize(
    "method, answer, question",
    [
        ("list_offsets", SimpleNamespace(offset=-1001), Admin.journal_end),
        ("list_offsets", SimpleNamespace(offset=-1), Admin.journal_start),
        ("list_offsets", RuntimeError("Results length 1"), Admin.journal_start),
        ("delete_records", SimpleNamespace(low_watermark=-1), lambda a: a.truncate_journal(0)),
    ],
)
def test_a_partial_answer_is_never_believed(
    service, impatient, monkeypatch, method, answer, question
):
    rewrite(monkeypatch, method, lambda _: answer)
    with pytest.raises(BrokerError):
        question(service.admin)


def test_a_change_of_leader_is_waited_out(service, monkeypatch):
    errors = [KafkaException(KafkaError(KafkaError.NOT_LEADER_FOR_PARTITION))] * 2
    rewrite(monkeypatch, "list_offsets", lambda answer: errors.pop() if errors else answer)
    assert (service.admin.journal_end(), errors) == (0, [])


def test_partitions_that_a_broker_does_not_know_yet_keep_their_offsets(service):
    topic = service.cluster.events
    layout = service.admin.layout([topic])
    cursor = Cursor("lineage", 1, layout.ids, {topic: [0] * 9})
    for seen in (layout, TopicLayout(layout.ids, {topic: 9})):
        with pytest.raises(BrokerError, match="how many partitions"):
            inputs.resume(service.admin, cursor, seen, skip_lost=False)


def test_a_reader_that_loses_its_place_for_a_moment_is_no_reason_to_restore(service):
    leader = service.start().leading()
    standby = service.start().ready()
    standby.arm("journal-read", "out of range")
    wait_until(lambda: "lost our place" in standby.log or not standby.is_running, "a retry")
    leader.stop()
    standby.leading()


def test_a_lag_that_cannot_be_measured_does_not_stop_the_leader(service):
    leader = service.start().leading()
    leader.wait_for("consumer_lag_records", 0)
    leader.arm("measuring-lag", "wait")
    leader.wait_at("measuring-lag")
    service.send_links()
    service.settle()
    leader.arm("measured-lag", "not leader")
    leader.arm("measuring-lag", "wait")  # which lets this measurement go on, and holds the next
    wait_until(lambda: math.isnan(leader.metric("consumer_lag_records")), "an unknown lag")
    leader.wait_at("measuring-lag")
    leader.release("measuring-lag")
    leader.wait_for("consumer_lag_records", 0)
    assert leader.log.count("Leading") == 1
    assert "Trying again" not in leader.log


def test_an_outage_leaves_no_clients_behind(impatient):
    admin, threads = Admin(Cluster(f"127.0.0.1:{free_port()}", "nowhere")), []
    for _ in range(3):
        with pytest.raises(BrokerError):
            admin.ask_layout(["nothing"])()
        threads.append(len(os.listdir("/proc/self/task")))  # noqa: PTH208
    assert threads[-1] <= threads[0] + 1


def test_a_setting_that_the_broker_refuses_stops_the_service(deploy, monkeypatch):
    monkeypatch.setattr(topics, "HOUR_MS", -5)
    message = permanent(lambda: deploy(partitions=1))
    assert "segment.ms" in message
    assert "topics --print" in message


def test_a_record_that_the_broker_refuses_stops_the_service(service):
    letters = service.cluster.dead_letters
    configure(service, letters, "cleanup.policy", "compact")  # which needs keys
    with closing(TransactionalProducer(service.cluster, "learner", [letters])) as producer:
        records = [Records(letters, [None], [b"{}"])]
        assert "compaction" in permanent(lambda: producer.commit(records, Claim("test")))


def test_a_missing_feature_stops_a_role_only_if_it_stays_missing(monkeypatch):
    monkeypatch.setattr(health, "RETRY_SECONDS", 0)
    missing, late = KafkaError._UNSUPPORTED_FEATURE, KafkaError._TIMED_OUT
    codes = [missing, missing, late, missing, missing, missing, late]

    def work():
        raise failure(KafkaError(codes.pop(0)))

    assert "Apache Kafka 2.8" in permanent(lambda: health.Health().run_with_retries(work))
    assert codes == [late]


def test_settings_that_a_broker_lacks_are_named_and_passed_over(service, monkeypatch, caplog):
    rewrite(monkeypatch, "describe_configs", lambda _: {})
    assert ensure_topics(service.admin, 8) == []
    assert unsafe_topics(service.admin) == {}
    assert f"{service.cluster.journal} cannot be checked for cleanup.policy" in caplog.text


def test_brokers_without_topic_ids_are_refused(service, monkeypatch):
    def without_id(description):
        description = copy.copy(description)
        description.topic_id = Uuid(0, 0)
        return description

    rewrite(monkeypatch, "describe_topics", without_id)
    assert "no topic ids" in permanent(lambda: ensure_topics(service.admin, 8))


def test_topics_wait_for_the_brokers_that_their_replicas_need(broker, monkeypatch):
    cluster = Cluster(broker.address, "waiting")
    with pytest.raises(BrokerError, match=r"too few brokers .* 2 replicas"):
        ensure_topics(Admin(replace(cluster, replicas=2)), 1)
    # As the first broker of three does, before the others have ever started.
    expecting = {"transaction.state.log.replication.factor": SimpleNamespace(value="3")}
    rewrite(monkeypatch, "describe_configs", lambda _: expecting)
    with pytest.raises(BrokerError, match=r"too few brokers .* 3 replicas"):
        ensure_topics(Admin(cluster), 1)


def test_unsafe_settings_fail_topics_and_raise_a_metric_until_they_are_mended(service):
    journal, unclean = service.cluster.journal, "unclean.leader.election.enable"
    printed = service.command("topics", "--print").stdout
    assert printed.count(f"{unclean}=false") == printed.count("min.insync.replicas=2") == 5
    configure(service, journal, unclean, "true")
    configure(service, service.cluster.predictions, "cleanup.policy", "compact")
    mend = f"--alter --topic {journal} --add-config {unclean}=false"
    refused = service.command("topics", status=1)
    assert (refused.stdout.count("unsafe"), refused.stdout.count("verified")) == (2, 3)
    assert mend in refused.stderr

    learner = service.start().leading().wait_for("unsafe_topics", 2)
    assert mend in learner.log
    configure(service, journal, unclean, "false")
    wait_until(lambda: learner.metric("unsafe_topics") == 1, "the metric to fall")
