"""Several learners: standbys, hand-overs, and leaders that do not know that they were replaced."""

import signal

import pytest

from tests.service.rig.deployment import BRISK
from tests.service.rig.waiting import wait_until

pytestmark = pytest.mark.kafka


def pause_in_mid_transaction(service, point, **how):
    sleeper = service.start(**how).leading()
    successor = service.start(**how).ready()
    service.send_links()
    service.settle()
    sleeper.arm(point, "SIGSTOP")
    service.send_links()
    sleeper.wait_at(point)
    successor.leading()
    service.send_links()
    successor.wait_for("event_latency_seconds_count", 1000)
    sleeper.signal(signal.SIGCONT)
    wait_until(lambda: sleeper.metric("leader") == 0, "the sleeper to step down")
    return sleeper, successor


@pytest.mark.parametrize("point", ["produced", "journaled"])
def test_a_leader_that_wakes_in_mid_transaction_is_fenced(service, point):
    sleeper, successor = pause_in_mid_transaction(service, point)
    assert successor.metric("snapshot_loads_total") == 1, "the standby took over warm"
    # The sleeper had learned a batch that never counted, and must lead without it.
    successor.stop()
    service.send_links()
    service.audit()
    assert sleeper.metric("leader") == 1


def test_without_fencing_the_audit_fails(service):
    pause_in_mid_transaction(service, "produced", sabotage="fencing")
    with pytest.raises(AssertionError, match="a seq is repeated"):
        service.audit()


def test_a_leader_that_wakes_before_fencing_harms_nothing(service):
    service.start().leading()
    service.send_links()
    sleeper = service.start(traps={"elected": "SIGSTOP"}).ready()
    service.processes[0].stop()
    sleeper.wait_at("elected")
    successor = service.start().leading()
    service.send_links()
    service.settle()
    successor.arm("produced", "wait")
    service.send_links()
    successor.wait_at("produced")

    sleeper.signal(signal.SIGCONT)
    predictions = [service.cluster.predictions]
    wait_until(
        lambda: service.admin.ends(predictions) == service.admin.ends(predictions, committed=False),
        "the sleeper to fence the rightful leader",
    )
    successor.release("produced")
    service.send_links()
    service.audit()
    assert "Trying again" in successor.log


def test_three_learners_restarted_in_turn(service):
    # So long a session would outlast our patience: each leader must hand over, not time out.
    options = [*BRISK, "--set=service.session_timeout=200"]
    first = service.start(*options).leading()
    for standby in [service.start(*options), service.start(*options)]:
        standby.ready()
    server = service.start(role="server")
    wait_until(lambda: len(service.admin.members("learner").standbys) == 2, "two standbys")
    assert first.log.count("Leading") == 1, "a standby that joins does not disturb the leader"
    for _ in range(3):
        leader = service.leader()
        service.send_links(20_000, users=5000)
        leader.stop()
        service.start(*options).ready()
    replayed = service.audit()
    server.ready().wait_for("users", replayed.summary["users"])
    assert server.metric("divergences_total") == 0


def test_a_standby_adopts_the_leaders_settings_until_it_leads(service, tmp_path):
    leader = service.start("--set=signs.rate=0.1", "--set=signs.radius=2").leading()
    standby = service.start("--set=signs.rate=0.3").ready()
    server = service.start("--preset=paper", role="server").ready()
    service.send_links()
    service.audit(settings={"signs.rate": 0.1, "signs.radius": 2}, out=tmp_path / "before")
    assert "signs.rank" in service.start("--set=signs.rank=3").refusal()
    assert leader.log.count("Leading") == 1

    leader.stop()
    standby.leading()
    service.send_links(users=400)
    service.sent.pop(0)
    after = service.audit(resume=tmp_path / "before/state", settings={"signs.rate": 0.3}, since=500)
    server.wait_for("users", after.summary["users"])
    assert standby.metric("divergences_total") == server.metric("divergences_total") == 0
    wait_until(
        lambda: service.snapshots.newest_manifest().facts["settings"]["signs"]["rate"] == 0.3,
        "a snapshot with the new settings",
    )


def test_a_follower_whose_scores_drift_reloads(service):
    service.start(*BRISK).leading()
    follower = service.start(role="server", sabotage="checksum").ready()
    service.send_links()
    follower.wait_for("divergences_total").wait_for("snapshot_loads_total", 2)
