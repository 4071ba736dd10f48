"""What an operator sees of one service with every role: metrics, dashboard, probes and log.

The tests share that service, and the later ones take more and more of it down.
"""

import json
import math
import re
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.operations.prometheus import alert_rules, scraping
from tests.service.rig import events
from tests.service.rig.broker import QUICK_ELECTIONS, ROOT, Broker, free_port
from tests.service.rig.deployment import Deployment
from tests.service.rig.process import LOOPBACK
from tests.service.rig.waiting import wait_until
from trustream.engine.state import GraphView
from trustream.refresh import Refresh, fingerprint
from trustream.settings import load_settings
from trustream.snapshots.store import SnapshotStore

pytestmark = [pytest.mark.kafka, pytest.mark.xdist_group("operations")]

LAUNCHER = "tests.service.rig.probed_launcher"
DASHBOARD = json.loads((ROOT / "deploy/grafana/dashboards/trustream.json").read_text())
LEADERS_GAUGES = ["consumer_lag_records", "threshold", "window_auc", "window_macro_f1"]
LEADERS_GAUGES += ["snapshot_timestamp_seconds", "refresh_timestamp_seconds", "refresh_f1"]


@pytest.fixture(scope="module")
def fleet(java, tmp_path_factory):
    folder = tmp_path_factory.mktemp("operations")
    (associations := folder / "associations.csv").write_text("Health,Tourism\n")
    with (
        Broker(folder / "kafka", QUICK_ELECTIONS) as broker,
        Deployment(broker.address, folder) as service,
    ):
        service.options = ["--refresh-every=1", "--log-format=json"]
        service.options += [f"--associations={associations}"]
        service.send(events.community())
        service.send_links(1000)
        service.send_raw([b"{"])
        both = service.start(role="all", module=LAUNCHER).wait_for("refresh_leader")
        http = f"127.0.0.1:{free_port()}"
        server = service.start(
            f"--http={http}", role="server", module=LAUNCHER, traps={"loaded": "wait"}
        )
        learner, refresher = service.start(role="learner"), service.start(role="refresher")
        with scraping([p.port for p in service.processes], folder / "prometheus") as prometheus:
            yield SimpleNamespace(**locals())


def probes(process):
    return process.get("/healthz")[0], process.get("/readyz")[0]


def why_unready(process):
    with pytest.raises(OSError, match="503") as refusal:
        LOOPBACK.open(f"http://127.0.0.1:{process.port}/readyz", timeout=30)
    return refusal.value.read().decode()


def expect(fleet, query, *values):
    wait_until(lambda: fleet.prometheus.values(query) == list(values), f"{query} to be {values}")


def expect_alerts(fleet, *names):
    """Those whose condition holds, however briefly it has."""

    def raised():
        return {alert["labels"]["alertname"] for alert in fleet.prometheus.get("alerts")["alerts"]}

    wait_until(lambda: raised() >= set(names), f"the alerts {names}")


@contextmanager
def demo_feed(service):
    feed = [sys.executable, ROOT / "deploy/demo/feed.py", service.cluster.servers]
    with subprocess.Popen([*feed, f"--topic={service.cluster.events}", "--users=300"]) as process:
        try:
            yield
        finally:
            process.kill()


def test_a_server_is_alive_but_not_ready_until_it_has_caught_up(fleet):
    fleet.server.wait_at("loaded")
    fleet.service.send_links(100)
    fleet.service.settle()
    fleet.server.arm("replaying", "wait")
    fleet.server.release("loaded")
    fleet.server.wait_at("replaying")
    assert probes(fleet.server) == (200, 503)
    assert why_unready(fleet.server) == "starting\n"
    assert fleet.server.metric("ready") == 0
    fleet.server.release("replaying")
    fleet.server.ready()


def test_sums_and_maxima_over_all_processes_are_the_services_own(fleet):
    expect(fleet, "sum(trustream_ready)", 4)
    sent = Counter(kind for frame in fleet.service.sent for kind in frame["type"])
    for kind in (*sent, "forget"):
        expect(fleet, f'sum(trustream_events_total{{type="{kind}"}})', sent[kind])
    expect(fleet, 'sum(trustream_dead_letters_total{reason="bad_json"})', 1)
    expect(fleet, "sum(trustream_event_latency_seconds_count)", sent.total() + 1)
    expect(fleet, "sum(trustream_leader) + 10 * sum(trustream_refresh_leader)", 11)
    expect(fleet, "max(trustream_consumer_lag_records)", 0)
    for name in (*LEADERS_GAUGES, "refresh_duration_seconds"):
        expect(fleet, f"count(trustream_{name} >= 0)", 1)
    users = fleet.both.metric("users")
    assert 530 < users <= 540
    expect(fleet, "trustream_users", users, users, users)
    expect(fleet, "trustream_links", *[fleet.both.metric("links")] * 3)
    expect(fleet, "trustream_profiles", users)


def test_associations_reach_the_refresher(fleet):
    def is_trained_with(associations):
        view = GraphView.of(fleet.service.snapshots.newest())
        stored = Refresh.restore(SnapshotStore(fleet.service.state, "refresh").newest())
        return stored.fingerprint == fingerprint(view, load_settings(), associations)

    wait_until(lambda: is_trained_with([["Health", "Tourism"]]), "a refresh with them")
    assert not is_trained_with([])


def test_every_panel_has_data_and_a_healthy_service_raises_no_alert(fleet):
    queries = [t["expr"] for panel in DASHBOARD["panels"] for t in panel.get("targets", [])]
    filled = {"$job": "trustream", "$__rate_interval": "5m"}

    def values(query):
        return fleet.prometheus.values(re.sub(r"\$\w+", lambda name: filled[name[0]], query))

    expect(fleet, 'sum(trustream_lookups_total{status="200"})', 0)
    fleet.server.ready()
    LOOPBACK.open(f"http://{fleet.http}/v1/trust?src=u1&dst=u2", timeout=30).close()
    with demo_feed(fleet.service):
        for query in queries:
            wait_until(lambda query=query: any(map(math.isfinite, values(query))), query)
        expect(fleet, 'sum(trustream_dead_letters_total{reason="self_link"})', 1)
    for annotation in DASHBOARD["annotations"]["list"]:
        values(annotation["expr"])
    wait_until(lambda: not fleet.prometheus.get("alerts")["alerts"], "no alert")
    rules = [rule for group in fleet.prometheus.get("rules")["groups"] for rule in group["rules"]]
    assert len(rules) > len(alert_rules())
    assert {rule["health"] for rule in rules} == {"ok"}


def test_the_rules_the_dashboard_and_the_manual_name_the_metrics_that_exist(fleet):
    scraped = fleet.prometheus.get("label/__name__/values")
    exported = {name for name in scraped if name.startswith("trustream_")}
    for file in ("prometheus/alerts.yml", "grafana/dashboards/trustream.json"):
        named = re.findall(r"(?<!:)\btrustream_\w+", (ROOT / "deploy" / file).read_text())
        assert exported >= set(named)
    manual = (ROOT / "docs/operations.md").read_text()
    for name in exported:
        assert f"`{re.sub('^trustream_|_(bucket|count|sum)$', '', name)}" in manual


def test_a_stalled_leader_is_first_not_ready_and_then_not_alive(fleet):
    leader = fleet.both
    leader.arm("fast-clock")
    wait_until(lambda: probes(leader) == (200, 200), "a loop that turns")
    leader.arm("applied", "wait")
    fleet.service.send_links(10)
    leader.wait_at("applied")
    wait_until(lambda: probes(leader) == (200, 503), "a stall")
    assert why_unready(leader).startswith("stalled for")
    wait_until(lambda: probes(leader) == (503, 503), "a loop that is stuck")
    expect_alerts(fleet, "TrustreamNotReady", "TrustreamNoLeader")
    leader.release("applied")
    leader.ready()


def test_split_roles_take_over_the_leaders_metrics(fleet):
    fleet.both.stop()
    fleet.learner.leading()
    fleet.refresher.wait_for("refresh_leader")
    fleet.service.send_links(200)
    expect_alerts(fleet, "TrustreamDown")
    expect(fleet, "sum(trustream_events_total)", 200)
    for name in LEADERS_GAUGES:
        expect(fleet, f"count(trustream_{name} >= 0)", 1)


def test_in_a_broker_outage_every_role_is_alive_and_says_why_it_is_not_ready(fleet):
    fleet.broker.kill()
    for process in (fleet.learner, fleet.server, fleet.refresher):
        wait_until(lambda process=process: probes(process) == (200, 503), "it to be noticed")
        wait_until(lambda process=process: "Kafka" in why_unready(process), "the cause")
    expect_alerts(fleet, "TrustreamNotReady", "TrustreamNoLeader")
    expect(fleet, "sum(trustream_leader) + sum(trustream_refresh_leader)", 0)


def test_every_line_of_every_process_is_json(fleet):
    logs = [list(map(json.loads, p.log.splitlines())) for p in fleet.service.processes]
    assert [{line["role"] for line in log} for log in logs] == [
        {"all", "refresher"},
        {"server"},
        {"learner"},
        {"refresher"},
    ]
    assert {line["level"] for line in logs[0]} == {"info"}
    assert len([line for line in logs[0] if line["role"] == "all"]) < 8, "a quiet log"
