"""The topics change under the service."""

import json
import signal

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from tests.service.rig import events
from tests.service.rig.waiting import wait_until
from trustream.kafka.producer import Records, send
from trustream.kafka.topics import ensure_topics

pytestmark = pytest.mark.kafka


def done(answers):
    for answer in answers.values():
        answer.result()


def recreate(service, topic):
    done(service.admin.client.delete_topics([topic]))
    wait_until(lambda: topic in ensure_topics(service.admin, 8), "the topic to be created again")


def test_a_recreated_and_refilled_events_topic_stops_the_service(service):
    # The pause must not depose the leader, or a takeover would find the change for it.
    leader = service.start("--set=service.session_timeout=100").leading()
    service.send_links()
    service.settle()
    leader.signal(signal.SIGSTOP)
    recreate(service, service.cluster.events)
    service.send_links(2000)
    leader.signal(signal.SIGCONT)
    assert "deleted and created again" in leader.refusal()
    assert len(service.read(service.cluster.predictions)) == 500

    service.start("--skip-lost-input").leading()
    service.audit()


def test_a_recreated_journal_stops_every_role_and_a_restore_goes_on(service):
    leader = service.start().leading()
    service.send_links()
    service.settle()
    leader.stop()
    running = [service.start(role=role).ready() for role in ("learner", "server", "refresher")]
    running[2].wait_for("refresh_leader")
    recreate(service, service.cluster.journal)
    for process in running:
        assert "is not the journal that the snapshots" in process.refusal()

    service.send_links()
    service.start(f"--init-from={service.state}", f"--state={service.folder / 'restored'}")
    service.audit()


def test_added_partitions_are_read_from_their_start(deploy):
    service = deploy(partitions=2)
    service.start().leading()
    service.send_links()
    service.settle()
    done(service.admin.client.create_partitions([NewPartitions(service.cluster.events, 5)]))
    topic = service.cluster.events
    wait_until(lambda: service.admin.layout([topic]).partitions[topic] == 5, "the new partitions")
    service.send_links()
    service.audit()
    assert all(service.admin.input_offsets()[service.cluster.events][2:])


def test_expired_input_stops_the_service_until_it_is_told_to_skip(deploy):
    service = deploy(partitions=1)
    leader = service.start().leading()
    service.send_links()
    service.settle()
    leader.stop()
    service.send_links()
    done(service.admin.client.delete_records([TopicPartition(service.cluster.events, 0, 700)]))
    message = service.start().refusal()
    assert f"offsets 500 to 699 of {service.cluster.events}:0 have expired" in message
    assert "--skip-lost-input" in message

    service.start("--skip-lost-input")
    service.sent[-1] = service.sent[-1][200:]
    service.audit()


def test_upstream_transactions_that_are_open_or_aborted(deploy):
    service = deploy(partitions=1)
    learner = service.start().leading()
    upstream = service.cluster.producer({"transactional.id": f"{service.cluster.prefix}.upstream"})
    upstream.init_transactions(30)

    def begin(frame):
        upstream.begin_transaction()
        lines = frame.write_ndjson().encode().splitlines()
        send(upstream, Records(service.cluster.events, frame["src"], lines))
        upstream.flush()

    begin(events.links(10**6, 100))
    service.send_links()
    learner.wait_for("blocked_records", 600)
    assert learner.metric("consumer_lag_records") == 0
    assert json.loads(service.command("status", "--json").stdout)["blocked"] == 600
    assert not service.read(service.cluster.predictions)
    upstream.abort_transaction(30)
    service.sent.append(events.links(500, 100))
    begin(service.sent[-1])
    upstream.commit_transaction(30)
    begin(events.links(10**7, 100))
    upstream.abort_transaction(30)
    wait_until(
        lambda: service.admin.ends(service.cluster.inputs) == {service.cluster.events: [803]},
        "markers",
    )
    service.audit()

    # Aborted records and markers that expire are not lost input.
    learner.stop()
    done(service.admin.client.delete_records([TopicPartition(service.cluster.events, 0, 803)]))
    service.start().leading()


def test_a_journal_that_would_lose_records_is_refused(deploy):
    service = deploy(partitions=None)
    done(service.admin.client.create_topics([NewTopic(service.cluster.journal, 2)]))
    message = service.command("topics", status=1).stderr
    assert "retention.ms=-1" in message
    assert "exactly one partition" in message
