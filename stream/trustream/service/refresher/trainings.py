"""Limits how long a training may take, and backs off after trainings that did not finish."""

import logging
import math
import time
from contextlib import suppress

from trustream.engine.state import GraphView, State
from trustream.observe.metrics import RefreshMetrics
from trustream.service.child import RestartError, back_off
from trustream.snapshots.store import SnapshotStore, StoreError

FIRST_PAUSE_SECONDS = 60
LONGEST_PAUSE_SECONDS = 1800
LEAST_LIMIT_SECONDS = 900
SECONDS_PER_USER = 80e-6
"""Of a first training on an idle machine, for a user or for ten links."""
MARGIN = 10

logger = logging.getLogger(__name__)


class Trainings:
    """Counts unfinished trainings in the state folder, where a successor finds the count.

    The successor puts off training, and not its start, so it writes tombstones meanwhile.
    """

    def __init__(self, store: SnapshotStore, metrics: RefreshMetrics) -> None:
        self._store, self._metrics = store, metrics
        self._started: float | None = None
        self._limit, self._longest = math.inf, 0.0
        self._count(max(store.begun(), default=0))

    def pause(self) -> float:
        """Return the seconds to wait before training. One death may have had any cause: no wait."""
        if self._unfinished < 2:
            return 0.0
        pause = back_off(self._unfinished - 2, FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS)
        if manifest := self._store.newest_manifest():
            pause = min(max(manifest.time + pause - time.time(), 0), pause)
        logger.warning(
            "The last %d trainings did not finish, perhaps for lack of memory. The next begins in"
            " %.0f s, and tombstones are written meanwhile.",
            self._unfinished,
            pause,
        )
        return pause

    def begin(self, view: GraphView) -> None:
        """Set the time limit, and count the training as unfinished until `finish`."""
        expected = SECONDS_PER_USER * max(len(view.users), len(view.pairs) / 10)
        # It doubles, so a training that is only slow gets to finish.
        limit = max(LEAST_LIMIT_SECONDS, MARGIN * max(expected, self._longest))
        self._limit = back_off(self._unfinished, limit, math.inf)
        self._started = time.monotonic()
        # The refresh goes to the same folder, and that is where a failure is reported.
        with suppress(StoreError):
            earlier = [number for number in self._store.begun() if number <= self._unfinished]
            self._store.save(self._unfinished + 1, State({}, {}, {}))
            self._store.delete(*earlier)

    def check(self) -> None:
        """Ask for a new process if the training is over its limit. Nothing else can stop it."""
        if self._started is not None and time.monotonic() - self._started > self._limit:
            raise RestartError(
                f"a training has not ended in {self._limit:.0f} s. The next gets twice as long."
            )

    def finish(self) -> None:
        """Clear the count, once a training has returned or raised."""
        if self._started is not None:
            self._longest = max(self._longest, time.monotonic() - self._started)
        self._count(0)
        self.abandon()

    def abandon(self) -> None:
        """Take back the count of a running training, as the refresher stops or is deposed."""
        if self._started is not None:
            self._started = None
            with suppress(StoreError):
                if self._unfinished:
                    self._store.save(self._unfinished, State({}, {}, {}))
                self._store.delete(*(n for n in self._store.begun() if n > self._unfinished))

    def _count(self, unfinished: int) -> None:
        self._unfinished = unfinished
        self._metrics.unfinished.set(unfinished)
