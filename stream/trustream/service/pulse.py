"""The life of a role's loop: whether it is alive and ready, and when it should stop."""

import logging
import math
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from trustream.kafka.errors import BrokerError

STUCK_SECONDS = 300
RETRY_SECONDS = 0.5
CHECK_SECONDS = 1.0
"""How often a role asks the brokers about topics and lag."""

logger = logging.getLogger(__name__)


class Stopped(BaseException):
    """Unwinds a role from a point at which it is safe to stop."""


class Pulse:
    def __init__(self) -> None:
        self.ready = False
        self.stopping = False
        self._last = time.monotonic()

    def stop_on_signals(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "stopping", True))

    def beat(self) -> None:
        self._last = time.monotonic()
        if self.stopping:
            raise Stopped

    def is_alive(self) -> bool:
        return time.monotonic() - self._last < STUCK_SECONDS

    def persist(self, work: Callable[[], None]) -> None:
        """Work until stopped. Whatever Kafka fails at, the cure is to begin again."""
        complaint = Every(30)
        with suppress(Stopped):
            while True:
                self.beat()
                try:
                    work()
                except BrokerError as error:
                    if self.ready or complaint.is_due():
                        logger.warning("%s. Trying again.", str(error).rstrip("."))
                    self.ready = False
                    time.sleep(RETRY_SECONDS)


class Every:
    """A timer that is due at once, and then after each period."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._last = seconds, -math.inf

    def is_due(self) -> bool:
        due = time.monotonic() - self._last >= self._seconds
        if due:
            self.restart()
        return due

    def restart(self) -> None:
        self._last = time.monotonic()
