"""The state folder fails, or is not what it should be."""

import json
import resource
import shutil
import signal
import time
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from tests.operations.s3 import STATE, serving_s3
from tests.service.rig.deployment import BRISK
from tests.service.rig.waiting import wait_until
from trustream.cli import app
from trustream.engine.engine import Engine
from trustream.kafka.admin import Admin
from trustream.kafka.errors import Acl, lacking
from trustream.kafka.journal import Cursor
from trustream.observe.metrics import LearnerMetrics
from trustream.service.history import JournalPosition
from trustream.service.learner.checkpointer import Checkpointer
from trustream.service.replica import CommittedModel
from trustream.settings import Settings
from trustream.settings.schema import ServiceConfig
from trustream.snapshots.store import SnapshotStore

pytestmark = pytest.mark.kafka


def learn_until_truncated(service):
    """Afterwards the journal no longer holds these events."""
    service.send_links()
    service.settle()
    end = service.admin.journal_end()
    wait_until(lambda: service.journal_start() >= end, "truncation")


def folder_of(service, number):
    return service.state / f"snapshot-{number:012}"


def test_followers_that_missed_the_truncated_journal_load_a_snapshot(service):
    leader = service.start(*BRISK).leading()
    sleeper = service.start().ready()
    sleeper.signal(signal.SIGSTOP)
    for _ in range(3):  # more than the fetch that it has under way can bring
        learn_until_truncated(service)
    sleeper.signal(signal.SIGCONT)
    sleeper.wait_for("snapshot_loads_total", 2)
    assert "lacks the earliest" in service.command("record", f"--out={service.folder}/log").stderr
    stray = service.start(f"--state={service.folder / 'elsewhere'}")
    newcomer = service.start().ready()
    assert "Give every process the same --state" in stray.refusal()

    for process in (leader, None):
        (process or service.leader()).stop()
        service.send_links()
        service.audit()
    assert "Leading" in sleeper.log
    assert "Leading" in newcomer.log


def test_record_begins_again_if_the_journal_is_truncated_before_its_first_fetch(
    service, monkeypatch
):
    leader = service.start(*BRISK).leading()
    learn_until_truncated(service)
    leader.stop()
    service.start().leading()
    service.send_links(50)
    service.settle()
    starts, log = iter([0, service.journal_start()]), service.folder / "log"
    monkeypatch.setattr(Admin, "journal_start", lambda _: next(starts))
    CliRunner().invoke(app, ["record", f"--out={log}", *service.where], catch_exceptions=False)
    assert len(log.read_text().splitlines()) == 50


def test_damaged_snapshots_are_passed_over_until_none_is_left(service):
    leader = service.start(*BRISK).leading()
    learn_until_truncated(service)
    service.send_links()
    service.settle()
    leader.stop()
    newest = service.snapshots.numbers()[0]
    half = folder_of(service, newest + 1)
    shutil.copytree(folder_of(service, newest), half)
    (half / "manifest.json").unlink()
    records = folder_of(service, newest) / "records.npy"
    records.write_bytes(records.read_bytes()[:-1] + b"?")

    successor = service.start(*BRISK)
    service.send_links()
    service.audit()
    assert "records.npy does not match its checksum" in successor.log
    wait_until(lambda: not half.exists() and not records.exists(), "the damage to be cleared")
    successor.stop()

    for number in service.snapshots.numbers():
        (folder_of(service, number) / "users.parquet").unlink()
    assert "Restore the state from a backup" in service.start().refusal()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_learning_goes_on_while_snapshots_cannot_be_written(service):
    leader = service.start(*BRISK).leading()
    learn_until_truncated(service)
    # As on a full disk, the kernel fails a write part of the way through.
    resource.prlimit(leader.pid, resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
    service.send_links(20_000, users=20_000)
    leader.wait_for("snapshot_failures_total")
    start, numbers = service.journal_start(), service.snapshots.numbers()
    service.send_links()
    leader.wait_for("snapshot_failures_total", 3)
    service.audit()
    assert (service.journal_start(), service.snapshots.numbers()) == (start, numbers)
    assert len(service.snapshots.begun()) <= len(numbers) + 1

    resource.prlimit(leader.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    learn_until_truncated(service)


def test_snapshots_of_other_releases(service):
    def rewrite(semantics):
        service_facts = state.facts["service"] | {"semantics": semantics}
        service.snapshots.save(
            number, replace(state, facts=state.facts | {"service": service_facts})
        )

    leader = service.start().leading()
    service.send_links()
    service.settle()
    leader.stop()
    number, state = service.snapshots.newest_numbered()

    manifest = folder_of(service, number) / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    assert "has format 99" in service.start().refusal()
    rewrite(semantics=99)
    assert "semantics version 99" in service.start().refusal()

    rewrite(semantics=0)  # an upgrade, after the earlier release has stopped cleanly
    service.start()
    service.send_links()
    service.audit()


def test_a_recent_backup_and_the_journal_make_up_for_a_lost_state(service, tmp_path):
    leader = service.start("--set=service.snapshot_every=0.3").leading()
    service.send_links()
    service.settle()
    leader.stop()
    backup = shutil.copytree(service.state, tmp_path / "backup")
    leader = service.start("--set=service.snapshot_every=0.3")
    service.send_links()
    service.settle()
    wait_until(
        lambda: service.snapshots.numbers()[1] > SnapshotStore(backup).numbers()[0], "pruning"
    )
    leader.kill()
    shutil.rmtree(service.state)
    backup.rename(service.state)
    service.start()
    service.send_links()
    service.audit()


def overdue(learner, place):
    return learner.metric("erasure_overdue_seconds", place=place)


def forget(service, user="u1"):
    """Returns a time by which it had been applied."""
    service.send([{"type": "forget", "user": user}])
    service.settle()
    return time.time()


def test_on_s3_a_denied_delete_is_overdue_under_every_leader_until_it_is_allowed(
    service, tmp_path, monkeypatch
):
    def holders():
        store = SnapshotStore(STATE)
        return [n for n in store.numbers() if "u1" in store.load(n).frames["users"]["user"]]

    service.state = STATE
    with serving_s3(tmp_path / "s3", monkeypatch) as s3:
        s3.log_in(without=["s3:DeleteObject"])
        service.send_links()
        leader = service.start(*BRISK)
        learn_until_truncated(service)
        leader.wait_for("deletion_failures_total", place="snapshots")
        assert "Access Denied" in leader.log
        assert overdue(leader, "snapshots") == 0, "nobody has been forgotten"
        forget(service)
        leader.wait_for("erasure_overdue_seconds", 0.1, place="snapshots")
        learn_until_truncated(service)
        wait_until(lambda: overdue(leader, "journal") == 0, "the journal to be in time")
        assert leader.metric("snapshot_failures_total") == 0
        forgotten = leader.metric("forget_timestamp_seconds")
        leader.kill()

        successor = service.start(*BRISK)
        successor.wait_for("erasure_overdue_seconds", 0.1, place="snapshots")
        assert successor.metric("forget_timestamp_seconds") == forgotten
        successor.kill()
        stale = holders()[-1]

        s3.log_in()
        successor = service.start(*BRISK).wait_for("snapshot_timestamp_seconds")
        wait_until(lambda: stale not in SnapshotStore(STATE).begun(), "the erasure")
        wait_until(lambda: overdue(successor, "snapshots") == 0, "the metric to follow")
        assert successor.metric("deletion_failures_total", place="snapshots") == 0
        successor.kill()


def test_a_forget_that_reached_no_snapshot_keeps_its_time_through_a_crash(service):
    leader = service.start().wait_for("snapshot_timestamp_seconds")
    service.send_links()
    before, forgotten = time.time(), forget(service)
    assert (overdue(leader, "snapshots"), overdue(leader, "journal")) == (0, 0)
    leader.kill()

    successor = service.start().wait_for("forget_timestamp_seconds")
    assert before - 0.01 < successor.metric("forget_timestamp_seconds") <= forgotten


def test_a_refused_truncation_is_counted_and_is_no_failed_snapshot(service, monkeypatch, caplog):
    def refuse(*_):
        raise lacking([Acl("topic", service.cluster.journal, "Delete")])

    monkeypatch.setattr(Admin, "truncate_journal", refuse)
    metrics, config = LearnerMetrics(), ServiceConfig(state=str(service.state))
    checkpointer, position = (
        Checkpointer(service.admin, config, metrics),
        JournalPosition(Cursor("", 0, {}, {}), 1, None),
    )
    for offset in (1, 2):
        checkpointer.finish(CommittedModel(Engine(Settings()), position, offset))
    value = metrics.registry.get_sample_value
    assert value("trustream_deletion_failures_total", {"place": "journal"}) == 1
    assert value("trustream_snapshot_failures_total") == 0
    assert "lacks Delete on topic" in caplog.text


def test_a_journal_that_is_not_truncated_is_overdue_and_an_idle_service_is_not(service):
    leader = service.start(*BRISK)
    learn_until_truncated(service)
    leader.arm("pruned", "wait")
    leader.wait_at("pruned")
    forget(service)
    leader.wait_for("erasure_overdue_seconds", 0.1, place="journal")
    leader.release("pruned")
    wait_until(
        lambda: (overdue(leader, "snapshots"), overdue(leader, "journal")) == (0, 0), "the erasure"
    )
    wait_until(
        lambda: (
            (label := service.snapshots.newest_manifest()) and not label.facts["forgets"]["pending"]
        ),
        "the forget to be struck off",
    )
