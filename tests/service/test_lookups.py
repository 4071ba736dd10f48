"""Look-ups from a running service."""

import json
import os
import signal
import time
from collections import Counter
from operator import itemgetter

import pytest

from tests.service.rig import events
from tests.service.rig.broker import free_port
from tests.service.rig.waiting import wait_until
from tests.support import about, link
from tests.web.client import TOKEN, Client

pytestmark = pytest.mark.kafka


def caught_up(service, client):
    service.settle()
    now = time.time()
    wait_until(lambda: client.get("trust", src=1, dst=2).body["as_of"] > now, "fresh answers")


def test_one_command_learns_and_answers_and_a_server_can_join_it(service, broker, tmp_path):
    (token_file := tmp_path / "token").write_text(f"{TOKEN}\n")
    first, second = Client(free_port(), TOKEN), Client(free_port())
    service.send(events.community(60))
    service.send_links()
    whole = service.start(
        f"--http={first.port}",
        f"--set=service.http_token_file={token_file}",
        "--set=service.http_max_age=2",
        "--refresh-every=0.5",
        role="all",
    ).ready()
    assert first.is_ready()
    assert first._replace(token=None).get("trust", src=1, dst=2).status == 401

    # The answer is the one that the leader gives to a query dated like the last few events.
    service.settle()
    now = time.time()
    service.send([*[link("trust", "u1", "u3", ts=now)] * 8, link("query", "u1", "u2", ts=now)])
    caught_up(service, first)
    answer = first.get("trust", src="u1", dst="u2").body
    last = max(
        (json.loads(v) for _, v in service.read(service.cluster.predictions)), key=itemgetter("seq")
    )
    assert answer["next_seq"] == last["seq"] + 1 == 509
    assert answer["p_trust"] == pytest.approx(last["p_trust"], abs=1e-6)
    assert answer["src_seen"] == last["src_seen"] > 0

    gone = events.member(4)
    service.send([link("follow", "new", "via"), link("trust", "via", gone)])
    caught_up(service, first)
    assert [each["user"] for each in first.get("suggestions", user="new").body["suggestions"]] == [
        gone
    ]
    wait_until(lambda: first.get("profile", user=gone).status == 200, "a profile")

    whole.wait_for("lookups_total", route="profile", status="200").wait_for("profiles", 60)
    lines = whole.get("/metrics")[1].splitlines()
    assert max(Counter(line.rpartition(" ")[0] for line in lines if line[0] != "#").values()) == 1

    # The brokers fall silent: it answers on, but asks for no traffic.
    os.killpg(broker._process.pid, signal.SIGSTOP)
    try:
        wait_until(lambda: not first.is_ready() and whole.get("/readyz")[0] == 503, "unreadiness")
        assert first.get("trust", src=1, dst=2).body["as_of"] < time.time() - 2
    finally:
        os.killpg(broker._process.pid, signal.SIGCONT)
    wait_until(first.is_ready, "readiness")
    whole.stop()
    assert not first.is_ready()
    assert TOKEN not in whole.log and "Traceback" not in whole.log

    # No refresher is left to write a tombstone, and the learner dies before it commits a link.
    service.start(f"--http={second.port}", role="server")
    learner = service.start().leading()
    wait_until(second.is_ready, "the server")
    assert second.get("profile", user=gone).body["user"] == gone
    service.send([about("forget", gone), link("follow", gone, "stranger", ts=time.time() + 30)])
    caught_up(service, second)
    assert second.get("profile", user=gone).status == 404
    assert gone not in str(second.get("suggestions", user="new").body)

    learner.arm("journaled")
    service.send([link("distrust", "new", "via")])
    learner.exit_status()
    now = time.time()
    wait_until(lambda: second.get("trust", src=1, dst=2).body["as_of"] > now, "fresh answers")
    assert second.get("trust", src="new", dst="via").body["standing"] is None


def test_a_service_does_not_start_where_anyone_could_ask(service):
    process = service.start(f"--http=0.0.0.0:{free_port()}", role="all")
    assert "need a bearer token" in process.refusal()
