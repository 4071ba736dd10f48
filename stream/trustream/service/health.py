"""Runs a role's loop, and tracks whether it is alive, ready, or asked to stop."""

import logging
import math
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from trustream.errors import TrustreamError
from trustream.kafka.errors import BrokerError, UnsupportedError

STALLED_SECONDS = 30
"""A loop that has not turned for this long is not ready. Any one call to Kafka ends sooner."""
STUCK_SECONDS = 300
"""After this long, only a restart will help. Loading a large snapshot must take less."""
RETRY_SECONDS = 0.5
MOST_REFUSALS = 3
"""How often in a row the brokers may say that they lack a feature."""
CHECK_SECONDS = 1.0
"""How often a role asks the brokers about topics and lag."""

logger = logging.getLogger(__name__)


class Health:
    """What a role's loop tells the probes, and what a signal tells the loop."""

    def __init__(self) -> None:
        self.stopping = False
        self._last = time.monotonic()
        self._announced = False
        self.trouble: str | None = "starting"
        """Why the role is not ready, by its own account."""
        self.conditions: list[Callable[[], str | None]] = []
        """Whatever else readiness depends on. Each says what is wrong, if anything."""

    @property
    def ready(self) -> bool:
        """Whether the role keeps up, and has neither stalled nor been asked to stop."""
        return not self.why_unready()

    @ready.setter
    def ready(self, keeps_up: bool) -> None:
        self.trouble = None if keeps_up else self.trouble or "behind the journal"

    def stop_on_signals(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: setattr(self, "stopping", True))

    def heartbeat(self) -> None:
        """Note that the loop has turned. Raises `Stopped` if a signal has asked it to stop."""
        self._last = time.monotonic()
        if self.stopping:
            raise Stopped
        # Once after a start or a failure, and not each time that a follower catches up.
        if not self._announced and self.ready:
            self._announced = True
            logger.info("Ready.")

    def silence(self) -> float:
        """Return the seconds since the last heartbeat."""
        return time.monotonic() - self._last

    def why_stuck(self) -> str | None:
        return self._silent_for(STUCK_SECONDS)

    def why_unready(self) -> str | None:
        if self.stopping:
            return "stopping"
        unmet = filter(None, (condition() for condition in self.conditions))
        return self._silent_for(STALLED_SECONDS) or self.trouble or next(unmet, None)

    def _silent_for(self, limit: float) -> str | None:
        silence = self.silence()
        return f"stalled for {silence:.0f} s" if silence >= limit else None

    def run_with_retries(self, work: Callable[[], None]) -> None:
        """Call `work` until stopped, and again after each failure of Kafka that may pass."""
        warning, refusals = Every(30), 0
        with suppress(Stopped):
            while True:
                self.heartbeat()
                try:
                    work()
                except BrokerError as error:
                    refusals = refusals + 1 if self.trouble else 1
                    if not isinstance(error, UnsupportedError):
                        refusals = 0
                    if refusals == MOST_REFUSALS:
                        raise TrustreamError(error) from None
                    if warning.is_due() or not self.trouble:
                        logger.warning("%s. Trying again.", str(error).rstrip("."))
                    self.trouble = "starting again after a failure of Kafka: see the log"
                    self._announced = False
                    time.sleep(RETRY_SECONDS)
        logger.info("Stopping, as asked.")


class Every:
    """A timer that is due at once, and then after each period."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._last = seconds, -math.inf

    def is_due(self) -> bool:
        due = time.monotonic() - self._last >= self._seconds
        if due:
            self.restart()
        return due

    def wait(self) -> None:
        time.sleep(max(self._last + self._seconds - time.monotonic(), 0))
        self.restart()

    def restart(self) -> None:
        self._last = time.monotonic()


class Stopped(BaseException):
    """Unwinds a role from a point at which it is safe to stop."""
