"""How long predictions pause when the leader is killed, and when it hands over.

The service has its default settings, and the broker its default limits.
"""

import signal
import time
from functools import partial

from benchmarks.harness import broker
from benchmarks.harness.tables import Figures, print_table
from benchmarks.harness.trial import Trial
from tests.service.rig.deployment import Deployment
from tests.service.rig.waiting import wait_until

USERS, EVENTS = 100_000, 300_000


def run(trial: Trial) -> None:
    users, stops = trial.sized(USERS), (signal.SIGKILL, signal.SIGTERM)
    with broker.started(trial) as kafka, broker.deployed(trial, kafka) as service:
        service.start(module="trustream")
        service.send_links(trial.sized(EVENTS), users)
        service.settle()
        rows = trial.in_turns({s.name: partial(pause_after, service, s, users) for s in stops})
        audited = len(service.audit().predictions)
    print_table(f"A warm standby takes over; all {audited:,} predictions were as a replay's", rows)


def pause_after(service: Deployment, stop: signal.Signals, users: int) -> Figures:
    """Seconds from the signal until a standby has committed predictions for later events."""
    leader = service.leader()
    standby = service.start(module="trustream").ready()
    wait_until(lambda: service.admin.members("learner").standbys, "the standby to join")
    service.send_links(1000, users)
    service.settle()
    started = time.monotonic()
    leader.signal(stop)
    wait_until(lambda: leader.metric("leader") != 1, "the leader to stop")
    service.send_links(1000, users)
    standby.wait_for("event_latency_seconds_count")
    seconds = time.monotonic() - started
    leader.exit_status()
    return {"seconds": seconds}
