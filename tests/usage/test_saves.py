"""Saves, loads and replays that use one folder at the same time."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from threading import Barrier, BrokenBarrierError, Event
from unittest.mock import patch

import pytest

import trustream
from trustream.demo import Community
from trustream.snapshots.store import SnapshotStore, StoreError

pytestmark = pytest.mark.xdist_group("saves")

LINKS = Community(40).links(300)


@pytest.fixture(scope="module")
def models():
    """Three. The refresh of each is numbered like its count of events, and the last has none."""
    refresh = trustream.replay(LINKS).model.refresh
    made = [trustream.replay(LINKS[:events], profiles=False).model for events in (100, 200, 300)]
    made[0].refresh, made[1].refresh = replace(refresh, number=100), replace(refresh, number=200)
    return made


def loaded_whole(folder):
    """The count of events in a folder, whose refresh is that of the same save."""
    model = trustream.load(folder)
    events = model._state.facts["counts"]["events"]
    assert (model.refresh.number if model.refresh else 300) == events
    return events


def kinds(folder):
    return sorted(path.name.split("-")[0] for path in Path(folder).iterdir())


@pytest.mark.parametrize("scheme", ["", "file://", "memory://"])
def test_saves_at_once_leave_one_of_them_and_a_load_always_finds_one(models, tmp_path, scheme):
    folder = f"{scheme}{tmp_path}"
    models[0].save(folder)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(8):
            saves = [pool.submit(model.save, folder) for model in (*models, models[0])]
            while not all(save.done() for save in saves):
                loaded_whole(folder)
            for save in saves:
                save.result()
            has_refresh = loaded_whole(folder) != 300
            assert len(SnapshotStore(folder).begun()) == 1
            assert len(SnapshotStore(folder, "refresh").begun()) == has_refresh


SAVER = """
import sys, trustream
model = trustream.load(sys.argv[1])
model.predict(1, 2)
print(flush=True)
sys.stdin.read()
for _ in range(15):
    model.save(sys.argv[2])
"""


def test_another_process_may_save_too(models, tmp_path):
    models[0].save(tmp_path / "first")
    command = [sys.executable, "-c", SAVER, tmp_path / "first", folder := tmp_path / "both"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        other.stdin.close()
        while other.poll() is None:
            models[1].save(folder)
            loaded_whole(folder)
    assert (other.returncode, kinds(folder)) == (0, ["refresh", "snapshot"])


LATE_SAVER = """
import sys, threading, trustream
model = trustream.load(sys.argv[1])
model.save(sys.argv[1])
threading.Thread(target=lambda: (threading.main_thread().join(), model.save(sys.argv[2]))).start()
"""


def test_a_thread_may_save_after_the_main_one_has_ended(models, tmp_path):
    models[0].save(tmp_path / "first")
    subprocess.run([sys.executable, "-c", LATE_SAVER, tmp_path / "first", tmp_path / "late"])
    assert kinds(tmp_path / "late") == ["refresh", "snapshot"]


def test_other_folders_beside_a_state_are_left_alone(models, tmp_path):
    others = [tmp_path / name for name in ("2024", "snapshot-7", "999999999999")]
    for other in others:
        other.mkdir()
    models[0].save(tmp_path)
    assert len(SnapshotStore(tmp_path).begun()) == 1
    assert all(other.exists() for other in others)


@pytest.mark.parametrize("is_numbered_from_one", [False, True])
def test_a_save_that_fails_leaves_the_earlier_one_whole(models, tmp_path, is_numbered_from_one):
    if is_numbered_from_one:  # as in states of 0.1.0
        SnapshotStore(tmp_path).save(1, models[0].engine.export())
        SnapshotStore(tmp_path, "refresh").save(2, models[0].refresh.export())
    else:
        models[0].save(tmp_path)
    save = SnapshotStore.save

    def without_room(store, number, state):
        if "users" in state.frames:
            assert loaded_whole(tmp_path) == 100
            raise StoreError("no room")
        save(store, number, state)

    with (
        patch.object(SnapshotStore, "save", without_room),
        pytest.raises(StoreError, match="no room"),
    ):
        models[1].save(tmp_path)
    assert (loaded_whole(tmp_path), kinds(tmp_path)) == (100, ["refresh", "snapshot"])
    models[2].save(tmp_path)
    assert (loaded_whole(tmp_path), kinds(tmp_path)) == (300, ["snapshot"])


def test_a_backup_of_the_snapshot_alone_opens(models, tmp_path):
    models[0].save(tmp_path)
    shutil.rmtree(next(tmp_path.glob("refresh-*")))
    assert trustream.load(tmp_path).refresh is None


def test_a_refresh_is_saved_with_its_own_snapshot(models, tmp_path):
    def refresh_while_another_saves(*_):
        models[1].save(tmp_path)
        return models[0].refresh

    model = trustream.Model(state=models[0].engine.export())
    with patch("trustream.model.refresh", refresh_while_another_saves):
        model.refresh_profiles(save_to=tmp_path)
    assert loaded_whole(tmp_path) == 100


def test_replays_into_one_folder_take_turns_and_a_load_waits(tmp_path):
    trustream.replay(LINKS[:5], tmp_path, profiles=False)
    rename, both_moving, has_no_state = Path.rename, Barrier(2, timeout=1), Event()

    def in_step(path, target):
        moved = rename(path, target)
        if path == tmp_path / "state":
            has_no_state.set()
        try:
            both_moving.wait()
        except BrokenBarrierError:
            return moved
        pytest.fail("both are moving their files")

    with patch.object(Path, "rename", in_step), ThreadPoolExecutor(2) as pool:
        runs = [pool.submit(trustream.replay, LINKS[:n], tmp_path, profiles=False) for n in (7, 9)]
        has_no_state.wait(30)
        assert trustream.load(tmp_path / "state").engine.counts.events in (7, 9)
        results = {run.result().summary["events"]: run.result() for run in runs}
    events = json.loads((tmp_path / "summary.json").read_text())["events"]
    assert trustream.load(tmp_path / "state").engine.counts.events == events
    assert len(results.pop(events).predictions) == events
    with pytest.raises(trustream.TrustreamError, match="a later run"):
        len(results.popitem()[1].predictions)
