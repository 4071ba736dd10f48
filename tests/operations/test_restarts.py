"""Children that die or hang, and trainings that do not finish, without a service."""

import os
import re
import signal
import time
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace

import pytest

from tests.operations import children
from tests.service.rig.waiting import wait_until
from trustream.observe.metrics import ChildMetrics, RefreshMetrics
from trustream.service import child as child_module
from trustream.service.child import Child, RestartError
from trustream.service.refresher import trainings as trainings_module
from trustream.service.refresher.trainings import Trainings
from trustream.snapshots.store import SnapshotStore


@pytest.fixture
def supervised(monkeypatch):
    @contextmanager
    def run(main, essential=False, **seconds):
        for name, value in ({"FIRST_RESTART": 0.01} | seconds).items():
            monkeypatch.setattr(child_module, f"{name}_SECONDS", value)
        metrics, idle = ChildMetrics(), RefreshMetrics().registry.collect()
        child = Child("refresher", main, metrics.restarts.labels("it"), idle, essential=essential)

        def metric(name, **labels):
            return metrics.registry.get_sample_value(f"trustream_{name}", labels)

        with child.running(metrics.registry):
            yield child, metric

    return run


@pytest.mark.parametrize(
    ("number", "limit"), [(signal.SIGSTOP, "FROZEN"), (signal.SIGUSR1, "STUCK")]
)
def test_a_hung_child_stops_leading_and_is_replaced(number, limit, supervised, monkeypatch, caplog):
    with supervised(children.lead, SILENT=0.5, STALLED=2) as (child, metric):
        wait_until(lambda: metric("refresh_leader") == 1, "it to lead")
        os.kill(pid := child.pid, number)
        wait_until(lambda: metric("refresh_leader") == 0, "it to be seen to hang")
        assert (child.pid, metric("tombstones_total")) == (pid, 7)
        monkeypatch.setattr(child_module, f"{limit}_SECONDS", 2)
        wait_until(lambda: child.pid != pid and metric("refresh_leader") == 1, "its successor")
        assert metric("restarts_total", child="it") >= 1
    assert "The refresher has hung" in caplog.text


def test_a_child_that_is_only_slow_is_given_ever_longer(supervised, caplog):
    with supervised(partial(children.lead, after=0.6), FROZEN=0.5) as (_, metric):
        wait_until(lambda: metric("refresh_leader") == 1, "it to lead")
    assert "The refresher has hung" in caplog.text


def test_restarts_back_off_up_to_a_limit(supervised, caplog):
    with supervised(partial(children.end, 1), LONGEST_RESTART=0.03) as (_, metric):
        wait_until(lambda: metric("restarts_total", child="it") >= 3, "restarts")
    assert re.findall(r"Restarting it in (\S+) s", caplog.text)[:3] == ["0.01", "0.02", "0.03"]


def test_an_essential_childs_own_error_is_final(supervised):
    with supervised(partial(children.end, 2), essential=True) as (child, metric):
        assert wait_until(lambda: child.failure, "its status") == 2
        assert metric("restarts_total", child="it") == 0


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, time=time.time)
    clock.monotonic = lambda: clock.now
    monkeypatch.setattr(trainings_module, "time", clock)
    return clock


def training_of(users, folder):
    """As a new process begins it, and the pause that it made first."""
    trainings = Trainings(SnapshotStore(folder, "training"), RefreshMetrics())
    pause = trainings.pause()
    trainings.begin(SimpleNamespace(users=range(users), pairs=range(10 * users)))
    return trainings, pause


def test_deaths_in_training_put_off_the_next_until_one_finishes(tmp_path):
    pauses = [training_of(10, tmp_path)[1] for _ in range(8)]
    assert pauses == pytest.approx([0, 0, 60, 120, 240, 480, 960, 1800], abs=25)
    training_of(10, tmp_path)[0].finish()
    for _ in range(3):  # an orderly stop is no death
        trainings, pause = training_of(10, tmp_path)
        trainings.abandon()
        assert pause == 0
    assert not any(tmp_path.iterdir())


def test_a_training_on_a_busy_machine_gets_to_finish_and_so_does_the_next(tmp_path, clock):
    needed = 60 * 80 * 5  # five million users, with a sixtieth of a CPU
    for _ in range(3):
        trainings, _ = training_of(5_000_000, tmp_path)
        clock.now += needed
        with pytest.raises(RestartError, match="a training has not ended"):
            trainings.check()
    trainings, _ = training_of(5_000_000, tmp_path)
    for _ in range(2):
        clock.now += needed
        trainings.check()
        trainings.finish()
        trainings.begin(SimpleNamespace(users=range(5_000_000), pairs=()))
