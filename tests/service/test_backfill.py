"""Backfill by replay, then go live."""

import time

import pytest

import trustream
from tests.service.rig import events
from tests.service.rig.waiting import wait_until

pytestmark = pytest.mark.kafka


def test_a_service_goes_on_from_a_replay(service, tmp_path):
    service.send_links(1000)
    service.sent.pop().write_ndjson(tmp_path / "past.jsonl")
    trustream.replay(tmp_path / "past.jsonl", tmp_path / "out", settings={"signs.rank": 4})
    state, now = tmp_path / "out/state", time.time()
    service.send(events.links(1000, 500))

    unsure, misplaced = service.start(f"--init-from={state}"), service.start(f"--state={state}")
    assert "--start-at" in unsure.refusal()
    assert "Give that as --init-from" in misplaced.refusal()
    options = [f"--init-from={state}", f"--start-at={now}"]
    first = service.start(*options, "--refresh-every=1", role="all")
    assert service.audit(resume=state).predictions["seq"][0] == 1000
    wait_until(lambda: len(service.profiles()) == 300, "the profiles of the replay")
    first.stop()

    other = service.start(f"--init-from={tmp_path}")
    service.start(*options)
    service.send(events.links(1500, 500))
    service.audit(resume=state)
    assert "already has a history" in other.refusal()


def test_starting_at_the_latest_event_leaves_the_backlog(service):
    service.send_links()
    service.sent.clear()
    service.start("--start-at=latest").leading()
    service.send(events.links(500, 500))
    service.audit()
