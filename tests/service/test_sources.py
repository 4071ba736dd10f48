"""The service on a platform's own topics, and logs through Kafka and back."""

import json
import signal
import subprocess
import sys
from dataclasses import replace

import polars as pl
import pytest
from confluent_kafka.admin import NewTopic
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from tests import support
from tests.service.rig.broker import ROOT
from tests.service.rig.deployment import Deployment
from tests.service.rig.waiting import PATIENCE, wait_until
from tests.service.test_topic_faults import recreate
from trustream.cli import app
from trustream.errors import TrustreamError
from trustream.ingest.files.logs import Logs
from trustream.kafka.admin import Admin, distance
from trustream.kafka.producer import Records, deliver
from trustream.service import commands
from trustream.settings import load_settings

pytestmark = pytest.mark.kafka

EXAMPLE = ROOT / "examples/avro"
REVIEWS = "shop.reviews"
ACTIONS = """
[[sources]]
topic = "app.actions"
src = "who.id"
dst = "whom"
type = { field = "action", values = { block = "distrust" } }
"""


def block(number):
    return json.dumps({"action": "block", "who": {"id": number}, "whom": "troll"}).encode()


def settings_of(service, config=None):
    where = {"bootstrap_servers": service.cluster.servers, "prefix": service.cluster.prefix}
    return load_settings({"service": where}, config)


def run(service, *words):
    return CliRunner().invoke(app, [*words, *service.where], catch_exceptions=False).stdout


def settle(service, *topics):
    """Wait for the learner to commit the ends of these topics."""
    admin = Admin(replace(service.cluster, sources=topics))
    wait_until(
        lambda: not distance(admin.input_offsets(), admin.ends(admin.cluster.inputs)), "the input"
    )
    service.settle()
    return sorted(
        (json.loads(value) for _, value in service.read(service.cluster.predictions)),
        key=lambda prediction: prediction["seq"],
    )


def test_sources_are_added_paused_and_resumed_with_each_record_answered_once(
    service, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLE), prepend=":")
    monkeypatch.syspath_prepend(EXAMPLE)
    import reviews

    avro, both = EXAMPLE / "trustream.toml", tmp_path / "both.toml"
    both.write_text(avro.read_text() + ACTIONS)
    subprocess.run([sys.executable, reviews.__file__, service.cluster.servers], check=True)
    sent = [reviews.decode(value) for _, value in service.read(REVIEWS)]
    rated = [review for review in sent if review and review["stars"] != 3]

    def send(topic, *values):
        deliver(service.cluster, [Records(topic, ["key"] * len(values), values)])

    def restart(process, config):
        process.kill()
        return service.start(f"--config={config}").leading()

    send(REVIEWS, b"not Avro", reviews.HEADER + b"\x02", None)
    service.send_links(20)
    with pytest.raises(TrustreamError, match=r"no topic app\.actions"):
        commands.preview_topics(settings_of(service, both), None, 3, oldest=False)
    shown, _ = commands.preview_topics(settings_of(service, both), REVIEWS, 3, oldest=False)
    assert [each.outcome for each in shown] == ["rejected", "rejected", "skipped"]
    shown = run(service, "preview", f"--config={avro}", "--oldest", "--json").splitlines()
    assert [json.loads(line)["origin"].split(":")[0] for line in shown] == [REVIEWS] * 10

    mistaken, learner = service.start(f"--config={both}"), service.start(f"--config={avro}")
    assert "there is no topic app.actions" in mistaken.refusal()
    learner.leading()
    answered = settle(service, REVIEWS)
    assert sorted((p["src"], p["dst"], p["actual"], p["ts"]) for p in answered if not p["id"]) == (
        sorted(
            (
                str(review["buyer"]["id"]),
                review["seller"],
                "trust" if review["stars"] > 3 else "distrust",
                review["written"].timestamp(),
            )
            for review in rated
        )
    )
    learner.wait_for("skipped_total", skipped := len(sent) - len(rated) + 1)
    assert learner.metric("skipped_total") == skipped
    letters = [(each["reason"], each["origin"].split(":")[0]) for each in service.dead_letters()]
    assert letters == [("bad_record", REVIEWS)] * 2

    service.admin.client.create_topics([NewTopic("app.actions", 1)])["app.actions"].result()
    send("app.actions", block(1), b'{"action":"view"}', block(2))
    learner = restart(learner, both)
    settle(service, "app.actions")
    learner = restart(learner, avro)
    send("app.actions", block(3))
    # A restore keeps the place in a paused source, and in one that it is not told of.
    learner.stop()
    recreate(service, service.cluster.journal)
    restored = f"--state={tmp_path / 'restored'}"
    service.start(f"--init-from={service.state}", restored).leading().kill()
    service.start(f"--config={both}", restored).leading()
    settle(service, "app.actions")
    (export := tmp_path / "export").write_bytes(block(4))
    run(service, "publish", str(export), f"--config={both}")
    answered = settle(service, REVIEWS, "app.actions")
    assert [p["src"] for p in answered if p["dst"] == "troll"] == ["1", "2", "3", "4"]
    assert [p["seq"] for p in answered] == list(range(20 + len(rated) + 4))
    assert answered[-1]["ts"] > 1e9, "a record without a time has Kafka's"


def test_what_is_published_is_recorded(broker, tmp_path):
    log, again, followed = (tmp_path / name for name in ("log", "again.gz", "followed.zst"))
    with Deployment(broker.address, tmp_path, partitions=1) as service:
        chosen, published = settings_of(service), []
        service.start().leading()
        command = [sys.executable, "-m", "trustream", "record", "--follow", f"--out={followed}"]
        follower = subprocess.Popen([*command, *service.where])

        def events_in(path):
            return Logs([path]).whole().drop("place")

        @settings(max_examples=5)
        @given(st.lists(support.events(), min_size=30, max_size=40))
        def round_trip(events):
            dated = [{"ts": 1.7e9 + 0.1} | event for event in events]
            commands.publish(chosen, [Logs([support.write_events(log, dated)]).whole()])
            published.append(support.batch(dated).drop("place"))
            service.settle()
            assert commands.record(chosen, again, follow=False) == sum(map(len, published))
            assert events_in(again).equals(pl.concat(published))

        try:
            round_trip()
            assert not followed.exists(), "an unfinished log must not look complete"
            follower.send_signal(signal.SIGINT)
            assert follower.wait(PATIENCE) == 0
        finally:
            follower.kill()
        assert events_in(followed).equals(events_in(again))
