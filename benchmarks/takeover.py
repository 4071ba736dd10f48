"""How long predictions pause when the leader is killed, and when it hands over.

    uv run python -m benchmarks.takeover

The service has its default settings, and the broker its default limits. Prints one JSON object.
"""

import argparse
import json
import signal
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.service.rig.broker import Broker
from tests.service.rig.deployment import Deployment
from tests.service.rig.waiting import wait_until


def pause_after(service: Deployment, stop: signal.Signals, users: int) -> float:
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
    return round(seconds, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--events", type=int, default=300_000, help="learned beforehand")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder, "kafka")) as broker,
        Deployment(broker.address, Path(folder)) as service,
    ):
        service.options = []
        service.start(module="trustream")
        service.send_links(options.events, options.users)
        service.settle()
        results = {}
        for stop in (signal.SIGKILL, signal.SIGTERM):
            pauses = [pause_after(service, stop, options.users) for _ in range(options.rounds)]
            results[stop.name] = {"median_seconds": median(pauses), "seconds": pauses}
        audited = len(service.audit().predictions)
    print(json.dumps(results | {"predictions_audited": audited}))


if __name__ == "__main__":
    main()
