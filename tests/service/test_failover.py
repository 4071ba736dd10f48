"""Three brokers, of which one dies. They keep Kafka's default timeouts."""

import signal

import pytest

from tests.service.rig.broker import QUICK_ELECTIONS, ThreeBrokers, free_port
from tests.service.rig.waiting import wait_until
from tests.support import about
from trustream.kafka.admin import Admin, describing
from trustream.kafka.cluster import Cluster
from trustream.kafka.topics import ensure_topics, unsafe_topics

pytestmark = [pytest.mark.kafka, pytest.mark.xdist_group("three brokers")]


@pytest.fixture(scope="module")
def brokers(java, tmp_path_factory):
    with ThreeBrokers(tmp_path_factory.mktemp("kafka"), QUICK_ELECTIONS) as started:
        yield started


def replicas_of(admin, topic):
    return {len(each.replicas) for each in admin.ask(describing([topic]))[topic].partitions}


@pytest.mark.timeout(600)
def test_the_whole_job_rides_out_each_dead_broker_and_a_rolling_restart(deploy, brokers):
    service = deploy(on=brokers)
    service.options = []
    # It is told of one broker only, and each will be down at some time.
    options = f"--bootstrap-servers={brokers.address_of(1)}", "--refresh-every=20"
    leader = service.start(*options, role="all", module="trustream").leading()
    standby = service.start(module="trustream").ready()
    server = service.start(f"--http={free_port()}", role="server", module="trustream").ready()
    with service.feeding():
        for holder in brokers.holders(service).values():
            service.await_predictions()
            brokers.stop(victim := holder())
            service.await_predictions()
            brokers.restart(victim)
        for victim in brokers.IDS:
            brokers.stop(victim, signal.SIGTERM)
            service.await_predictions()
            brokers.restart(victim)
    assert len(service.audit().predictions) == sum(map(len, service.sent))

    for process in (leader, standby, server):
        assert "Stopping" not in process.ready().log
    wait_until(lambda: len(service.profiles()) == 300, "a profile for each user")
    service.send([about("forget", "u7")])
    wait_until(lambda: service.profiles()["u7"] is None, "a tombstone")


def test_answers_are_whole_and_new_topics_safe_while_a_broker_is_down(deploy, brokers):
    service = deploy(on=brokers)
    admin, topics = service.admin, service.cluster.inputs
    service.send_links()
    ends, victim = admin.ends(topics), brokers.leader_of(topics[0])
    brokers.stop(victim)
    try:
        assert admin.ends(topics) == ends
        assert admin.offsets_at(topics, 0.0) == admin.starts(topics) == {topics[0]: [0] * 8}

        assert victim not in admin.brokers()
        late = Admin(Cluster(brokers.address, "made-meanwhile"))
        assert [replicas_of(late, topic) for topic in ensure_topics(late, 2)] == [{3}] * 5
    finally:
        brokers.restart(victim)
    assert unsafe_topics(late) == {}


def test_topics_with_too_few_replicas_are_unsafe_unless_that_was_chosen(deploy, brokers):
    service = deploy(partitions=None, on=brokers)
    single = "--set=service.replicas=1"
    assert service.command("topics", single).stdout.count("created") == 5
    assert replicas_of(service.admin, service.cluster.journal) == {1}

    refused = service.command("topics", status=1)
    assert refused.stdout.count("unsafe") == 5
    assert f"{service.cluster.journal} has 1 of 3 replicas, min.insync.replicas=1" in refused.stderr
    assert "kafka-reassign-partitions.sh" in refused.stderr
    assert "--add-config min.insync.replicas=2" in refused.stderr
