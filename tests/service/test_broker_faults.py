"""Kafka fails, or leaves us in doubt."""

import pytest

from tests.service.rig.broker import QUICK_ELECTIONS, Broker
from tests.service.rig.waiting import wait_until
from tests.support import about
from trustream.kafka.producer import Records, deliver

pytestmark = pytest.mark.kafka


def test_a_commit_that_times_out_may_or_may_not_have_happened(service):
    learner = service.start().leading()
    for epoch, point in enumerate(["committed", "journaled"], 2):
        learner.arm(point, "time out")
        service.send_links()
        wait_until(lambda epoch=epoch: learner.log.count("Leading") >= epoch, "a new epoch")
        service.send_links()
        service.audit()


def test_a_broker_that_dies_in_mid_transaction_and_is_down_at_start_up(deploy, tmp_path):
    with Broker(tmp_path / "kafka", QUICK_ELECTIONS) as broker:
        service = deploy(on=broker)
        early = service.start().leading()
        service.send_links()
        service.settle()
        early.arm("journaled", "wait")
        service.send_links(50_000)
        early.wait_at("journaled")
        broker.kill()
        early.release("journaled")

        late, impatient = service.start(), service.start()
        for learner in (early, late, impatient):
            wait_until(lambda learner=learner: "Trying again" in learner.log, "a complaint")
            assert (learner.get("/healthz")[0], learner.get("/readyz")[0]) == (200, 503)
        assert f"does not answer at {broker.address}" in late.log
        impatient.stop()

        broker.start()
        early.ready()
        late.ready()
        service.send_links()
        service.audit()


def test_a_server_goes_on_in_the_profiles_where_an_outage_stopped_it(deploy, tmp_path):
    with Broker(tmp_path / "kafka", QUICK_ELECTIONS) as broker:
        service = deploy(on=broker)

        def publish(*users):
            records = Records(service.cluster.profiles, users, [b"{}"] * len(users))
            deliver(service.cluster, [records])

        publish("ann", "bob")
        learner = service.start().leading()
        server = service.start(role="server").wait_for("profiles", 2)
        # With no refresher there is no tombstone, so reading again would bring the profile back.
        service.send([about("forget", "ann")])
        wait_until(lambda: server.metric("profiles") == 1, "the server to drop the profile")
        learner.stop()

        broker.kill()
        wait_until(lambda: "Trying again" in server.log, "a complaint")
        broker.start()
        assert server.ready().metric("profiles") == 1
        publish("eve")
        assert server.wait_for("profiles", 2).metric("profiles") == 2
