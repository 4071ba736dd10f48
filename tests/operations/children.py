"""Roles for a child process, which import little."""

import os
import signal
import time

from trustream.service.child import relay
from trustream.service.health import Health


def lead(parent, after=0):
    """SIGUSR1 blocks its loop, and leaves its other threads running."""
    from trustream.observe.metrics import RefreshMetrics

    time.sleep(after)
    metrics, health = RefreshMetrics(), Health()
    signal.signal(signal.SIGUSR1, lambda *_: time.sleep(600))
    metrics.leader.set(1)
    metrics.tombstones.inc(7)
    relay(parent, metrics.registry, health)
    health.run_with_retries(lambda: time.sleep(0.05))


def end(status, _):
    os._exit(status)
