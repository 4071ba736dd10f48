"""How long predictions pause when one of three brokers is killed, frozen or stopped.

The service has its default settings, and the brokers Kafka's default timeouts.
"""

import signal
import time
from collections.abc import Callable
from functools import partial

from benchmarks.harness import broker
from benchmarks.harness.tables import Figures, print_table
from benchmarks.harness.trial import Trial
from tests.service.rig.broker import ThreeBrokers
from tests.service.rig.deployment import Deployment


def run(trial: Trial) -> None:
    with (
        trial.folder() as folder,
        ThreeBrokers(folder) as kafka,
        broker.deployed(trial, kafka) as service,
    ):
        service.start(role="all", module="trustream").leading()
        service.start(module="trustream").ready()
        rows = trial.in_turns(
            {
                f"{stop.name} to {duty}": partial(pause_after, service, kafka, holder, stop)
                for stop in (signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM)
                for duty, holder in kafka.holders(service).items()
            }
        )
        audited = len(service.audit().predictions)
    print_table(f"One of three brokers fails; all {audited:,} predictions were as a replay's", rows)


def pause_after(
    service: Deployment, kafka: ThreeBrokers, holder: Callable[[], int], stop: signal.Signals
) -> Figures:
    """Seconds from the signal until later events, in every partition, have their predictions."""
    with service.feeding():
        service.await_predictions()
        victim, started = holder(), time.monotonic()
        if stop == signal.SIGSTOP:
            kafka.send_signal(victim, stop)
        else:
            kafka.stop(victim, stop)
        service.await_predictions()
        seconds = time.monotonic() - started
        if stop == signal.SIGSTOP:
            kafka.send_signal(victim, signal.SIGCONT)
            kafka.await_replicas()
        else:
            kafka.restart(victim)
    return {"seconds": seconds}
