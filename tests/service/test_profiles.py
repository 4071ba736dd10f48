"""The refresher: what it publishes, what it holds back, and whom it erases."""

import json
import os
import signal
import time
from collections import Counter

import pytest

from tests.service.rig.broker import free_port
from tests.service.rig.deployment import BRISK
from tests.service.rig.events import community, member
from tests.service.rig.waiting import wait_until
from tests.web.client import Client
from trustream.snapshots.store import DamagedStateError, SnapshotStore

pytestmark = pytest.mark.kafka

USERS = 240


@pytest.fixture
def service(deploy):
    """A learner whose snapshot holds a community."""
    service = deploy()
    service.options += [*BRISK, "--refresh-every=0.3"]
    service.send(community(USERS))
    service.start()
    service.settle()
    wait_for_snapshot(service)
    return service


def wait_for_snapshot(service):
    sent = sum(map(len, service.sent))
    wait_until(
        lambda: (
            (label := service.snapshots.newest_manifest())
            and label.facts["counts"]["events"] == sent
        ),
        "a snapshot of all the events",
    )


def history(service, user):
    records = service.read(service.cluster.profiles)
    return [value and json.loads(value) for key, value in records if key.decode() == user]


def is_stored_anywhere(service, user):
    """Parquet is compressed, so states are loaded. The journal is searched byte by byte."""
    for name in ("snapshot", "refresh"):
        store = SnapshotStore(service.state, name)
        for number in store.begun():
            try:
                state = store.load(number)
            except DamagedStateError:  # being written or deleted: ask again
                return True
            frames = [frame.select("^user$") for frame in state.frames.values()]
            if user in json.dumps([state.facts, *(frame.rows() for frame in frames)]):
                return True
    return any(user.encode() in value for _, value in service.read(service.cluster.journal))


def test_only_news_is_published_and_a_worse_refresh_is_held_back(service):
    refresher = service.start(role="refresher").wait_for("refreshes_total", outcome="published")
    assert len(service.read(service.cluster.profiles)) == USERS

    service.send([{"type": "query", "src": member(0), "dst": member(1)}])
    refresher.wait_for("refreshes_total", outcome="unchanged")
    assert len(service.read(service.cluster.profiles)) == USERS

    follows = [{"type": "follow", "src": "newcomer", "dst": member(n)} for n in (1, 4, 7)]
    service.send([{"type": "user", "user": "newcomer", "text": "Music"}, *follows])
    wait_until(lambda: history(service, "newcomer"), "the newcomer's profile")
    assert history(service, "newcomer")[-1]["labels"] == ["Music"]
    assert history(service, "newcomer")[-1]["refresh"] > 1
    assert len(service.read(service.cluster.profiles)) < 1.5 * USERS, "a warm start moves few"

    refresher.arm("training", "spoil")
    refresher.arm("trained", "wait")
    service.send([{"type": "user", "user": member(0), "labels": ["Music"]}])
    refresher.wait_for("refreshes_total", outcome="held_back")
    refresher.wait_at("trained")
    assert not history(service, member(0))[-1]["given"]
    assert refresher.metric("refresh_f1") > 0.5
    refresher.release("trained")
    wait_until(lambda: history(service, member(0))[-1]["given"], "the next refresh")

    service.send([{"type": "user", "user": member(2), "labels": ["Chess"]}])
    wait_until(lambda: history(service, member(2))[-1]["labels"] == ["Chess"], "the new label")


def test_a_second_refresher_finishes_for_one_that_is_killed_in_mid_publish(service):
    first = service.start(role="refresher", traps={"committed": "wait"})
    first.wait_at("committed")
    second = service.start(role="refresher").ready()
    assert 0 < len(service.profiles()) < USERS
    first.arm("produced")
    first.release("committed")
    wait_until(lambda: "The refresher ended with status -9" in first.log, "its death")
    first.kill()

    second.wait_for("refreshes_total", outcome="unchanged")
    keys = Counter(key.decode() for key, _ in service.read(service.cluster.profiles))
    assert keys == {member(n): 1 for n in range(USERS)}


def test_a_refresher_that_wakes_cannot_bring_a_forgotten_user_back(service):
    sleeper = service.start(role="refresher", traps={"applied": "SIGSTOP"})
    sleeper.wait_at("applied")
    successor = service.start(role="refresher").wait_for("profiles_published_total", USERS)
    service.send([{"type": "forget", "user": member(n)} for n in range(USERS)])
    successor.wait_for("tombstones_total", USERS)
    os.killpg(sleeper.pid, signal.SIGCONT)
    wait_until(lambda: "Trying again" in sleeper.log, "the sleeper to be fenced")
    assert not any(service.profiles().values())


def test_erasure_during_training_and_ahead_of_the_users_links(service):
    refresher = service.start(role="refresher").wait_for("refreshes_total", outcome="published")
    assert is_stored_anywhere(service, member(3))
    refresher.arm("training", "wait")
    service.send([{"type": "user", "user": "short-lived", "labels": ["Music"], "ts": 1e9}])
    refresher.wait_at("training")
    erased = [member(3), "short-lived"]
    service.send([{"type": "forget", "user": user} for user in erased])
    wait_until(lambda: history(service, member(3))[-1] is None, "a tombstone during training")
    # These were made before the forget, and are held up on other partitions.
    late = [{"type": "follow", "src": member(n), "dst": member(3), "ts": 1e9} for n in range(9, 30)]
    service.send([*late, {"type": "user", "user": "witness"}])
    service.settle()
    refresher.release("training")

    wait_until(lambda: history(service, "witness"), "a refresh after the late links")
    assert [profile is None for profile in history(service, member(3))] == [False, True]
    assert history(service, "short-lived") == []
    for user in erased:
        wait_until(lambda user=user: not is_stored_anywhere(service, user), "the erasure")
    assert "witness" in service.snapshots.newest().frames["users"]["user"]


def test_a_forget_is_honoured_although_no_refresher_saw_it(service):
    service.start(role="refresher").wait_for("refreshes_total", outcome="published").stop()
    server = service.start(role="server").wait_for("profiles", USERS)
    service.send([{"type": "forget", "user": member(3)}])
    service.settle()
    wait_until(
        lambda: all(member(3).encode() not in v for _, v in service.read(service.cluster.journal)),
        "the forget to leave the journal",
    )
    service.start(role="refresher")
    wait_until(lambda: history(service, member(3))[-1] is None, "the tombstone")
    wait_until(lambda: server.metric("profiles") == USERS - 1, "the server to drop the profile")


def test_a_user_who_came_back_unseen_never_gets_the_old_profile(service):
    service.start(role="refresher").wait_for("refreshes_total", outcome="published").stop()
    user, client = member(3), Client(free_port())
    # The forget is dated long before the profile was written, as that of a backlog is.
    service.send([{"type": "forget", "user": user, "ts": 1e9}])
    service.send([{"type": "user", "user": user, "labels": ["Music"]}])
    wait_for_snapshot(service)
    server = service.start(f"--http={client.port}", role="server").ready()
    assert client.get("profile", user=member(4)).status == 200
    assert client.get("profile", user=user).status == 404

    refresher = service.start(role="refresher").wait_for("refreshes_total", outcome="published")
    labels = [profile and profile["labels"] for profile in history(service, user)]
    assert labels == [["Health"], None, ["Music"]]
    wait_until(lambda: client.get("profile", user=user).status == 200, "the new profile")

    # Those who start later take the new profile for what it is.
    server.stop()
    refresher.stop()
    service.start(f"--http={client.port}", role="server").ready()
    assert client.get("profile", user=user).body["labels"] == ["Music"]
    service.start(role="refresher").wait_for("refreshes_total", outcome="unchanged")
    assert len(history(service, user)) == 3


def test_learning_outlives_a_refresher_that_hangs_or_dies(deploy):
    service = deploy()
    service.send_links()
    both = service.start("--refresh-every=0.3", role="all", traps={"training": "wait"})
    both.wait_at("training")
    service.send_links()
    service.audit()
    both.arm("trained")
    both.release("training")
    both.wait_for("refreshes_total", outcome="published")
    assert "The refresher ended with status -9" in both.log
    assert both.metric("restarts_total", child="refresher") == 1
    assert both.log.count("Leading") == 1

    both.signal(signal.SIGKILL)
    wait_until(lambda: not service.admin.members("refresher").leader, "the orphan to leave")


def test_a_refresher_whose_trainings_hang_or_die_still_erases(service):
    refresher = service.start(role="refresher", module="tests.operations.impatient_launcher")
    refresher.wait_for("refreshes_total", outcome="published")
    refresher.arm("impatient")
    refresher.arm("training", "wait")
    service.send([{"type": "user", "user": "newcomer"}])
    refresher.wait_at("training")
    wait_until(lambda: "a training has not ended" in refresher.log, "the limit")
    refresher.arm("training")
    refresher.wait_for("unfinished_trainings", 2).wait_for("refresh_leader")
    assert refresher.metric("restarts_total", child="refresher") == 2
    assert "The last 2 trainings did not finish" in refresher.log

    service.send([{"type": "forget", "user": member(3)}])
    service.settle()
    forgotten = time.time()
    refresher.wait_for("tombstone_timestamp_seconds", forgotten)
    assert history(service, member(3))[-1] is None
    refresher.wait_for("refresh_erasure_timestamp_seconds", forgotten)
    assert (
        member(3) not in SnapshotStore(service.state, "refresh").newest().frames["profiles"]["user"]
    )
