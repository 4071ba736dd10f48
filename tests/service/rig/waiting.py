"""Tests wait for conditions, never for a length of time."""

import time
from contextlib import suppress

from trustream.kafka.errors import BrokerError

PATIENCE = 120


def wait_until(condition, what, patience=PATIENCE):
    """The first true value of `condition()`, which may ask a broker that is still coming back."""
    deadline = time.monotonic() + patience
    while True:
        with suppress(BrokerError):
            if value := condition():
                return value
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.05)
