"""kill -9 after each step of a commit and of a snapshot."""

import signal

import pytest

from tests.service.rig.deployment import BRISK
from tests.service.rig.points import COMMIT, SNAPSHOT

pytestmark = pytest.mark.kafka


def kill_at_each(service, points, *options, **how):
    """Each leader is killed at the next point. Its successor starts cold, from what is stored."""
    for point in points:
        leader = service.start(*options, **how).leading()
        service.send_links()
        service.settle()
        leader.arm(point)
        service.send_links()
        assert leader.exit_status() == -signal.SIGKILL
    last = service.start(*options, **how)
    service.send_links()
    return last


def test_a_kill_after_each_step_of_a_commit(service):
    last = kill_at_each(service, COMMIT)
    replayed = service.audit()
    written = service.read(service.cluster.predictions, isolation="read_uncommitted")
    assert len(written) > len(replayed.predictions), "some kills must leave aborted predictions"

    last.stop()
    stored, expected = service.snapshots.newest(), replayed.model.engine.export()
    assert stored.facts["counts"] == expected.facts["counts"]
    assert stored.frames["users"].equals(expected.frames["users"])
    for name, array in expected.arrays.items():
        assert stored.arrays[name].tobytes() == array.tobytes(), name


def test_a_kill_after_each_step_of_a_snapshot(service):
    last = kill_at_each(service, SNAPSHOT, *BRISK)
    service.audit()
    last.stop()
    assert service.journal_start() > 0
    assert service.snapshots.begun() == service.snapshots.numbers()
    assert len(service.snapshots.numbers()) == 2


def test_without_the_journal_replay_the_audit_fails(service):
    kill_at_each(service, ["committed"], sabotage="replay")
    with pytest.raises(AssertionError, match="a seq is repeated"):
        service.audit()


def test_a_score_that_is_not_a_number_is_never_committed(service):
    service.send_links()
    assert "not a number" in service.start(sabotage="scores").refusal()
    service.start()
    service.audit()
