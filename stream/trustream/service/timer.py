"""Periodic work within a role's loop."""

import math
import time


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
