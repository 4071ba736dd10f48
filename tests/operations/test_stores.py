"""States on S3 under a narrow policy, and on a file system that answers as NFS does."""

import errno
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from fsspec.implementations.local import LocalFileSystem

from tests.operations.s3 import BUCKET, PREFIX, STATE, serving_s3
from trustream.engine.state import State
from trustream.refresh import Refresh
from trustream.service.refresher.store import RefreshStore
from trustream.snapshots.store import SnapshotStore, StoreError


def state_of(number, size=3):
    return State({"number": number}, {"values": np.full(size, number, np.uint8)}, {})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as monkeypatch,
        serving_s3(tmp_path_factory.mktemp("s3"), monkeypatch) as started,
    ):
        yield started


@pytest.fixture
def s3(server):
    for key in server.objects():
        server.owner.delete_object(Bucket=BUCKET, Key=key)
    return server


def test_the_documented_policy_is_enough_and_reaches_no_further(s3):
    s3.log_in()
    store = SnapshotStore(STATE)
    assert store.newest() is None
    store.save(1, state_of(1))
    store.save(2, state_of(2, 110 << 20))  # uploaded in parts
    store.verify(2)
    store.delete(2)
    with pytest.raises(StoreError, match="Access Denied"):
        SnapshotStore(f"s3://{BUCKET}/other").save(1, state_of(1))

    s3.log_in(without=["s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"])
    assert SnapshotStore(STATE).newest().facts == {"number": 1}
    store.delete(1)
    assert s3.objects() == []


def test_a_delete_that_is_denied_raises_and_states_are_still_written(s3):
    s3.log_in(without=["s3:DeleteObject"])
    store = SnapshotStore(STATE)
    store.save(1, state_of(1))
    s3.owner.put_object(Bucket=BUCKET, Key=f"{PREFIX}/snapshot-{2:012}/values.npy", Body=b"half")
    for number in (1, 2):
        with pytest.raises(StoreError, match=f"cannot delete from {BUCKET}/{PREFIX}.*Denied"):
            store.delete(number)
    assert (store.numbers(), store.begun()) == ([1], [2, 1])


def test_a_delete_that_does_nothing_raises_and_does_not_hold_up_the_others(tmp_path, monkeypatch):
    store = SnapshotStore(tmp_path)
    for number in (1, 2):
        store.save(number, state_of(number))
    remove = LocalFileSystem.rm
    monkeypatch.setattr(
        LocalFileSystem,
        "rm",
        lambda files, path, **how: f"{1:012}" in path or remove(files, path, **how),
    )
    with pytest.raises(StoreError, match=f"snapshot-{1:012} is still there"):
        store.delete(1, 2)
    assert store.begun() == [1]


@pytest.mark.parametrize("call", ["cat_file", "ls"])
def test_a_state_that_another_nfs_client_prunes_is_passed_over(call, tmp_path, monkeypatch):
    store, original = SnapshotStore(tmp_path), getattr(LocalFileSystem, call)
    store.save(1, state_of(1))

    def prune(files, path, **how):
        if f"{1:012}" not in path:
            return original(files, path, **how)
        store.save(2, state_of(2))
        shutil.rmtree(tmp_path / f"snapshot-{1:012}")
        raise OSError(errno.ESTALE, "Stale file handle")

    monkeypatch.setattr(LocalFileSystem, call, prune)
    assert store.newest().facts == {"number": 2}


def test_a_stale_mount_is_not_taken_for_an_empty_one(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ESTALE, "Stale file handle")

    monkeypatch.setattr(LocalFileSystem, "ls", fail)
    with pytest.raises(StoreError, match="Stale file handle"):
        SnapshotStore(tmp_path).newest()


def test_a_stored_refresh_that_cannot_be_deleted_is_reported_and_not_copied_again(s3, monkeypatch):
    monkeypatch.setattr(Refresh, "restore", lambda state: SimpleNamespace(export=lambda: state))
    s3.log_in(without=["s3:DeleteObject"])
    store = SnapshotStore(STATE, "refresh")
    for number in (1, 2):
        store.save(number, state_of(number))
    refreshes = RefreshStore(store)
    assert [refreshes.save(), refreshes.save()] == [False, False]
    assert store.begun() == [2, 1]
