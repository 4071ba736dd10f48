"""The leader's snapshots, and the truncation of the journal behind them."""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from trustream.engine.capture import Capture, ReservedBuffer
from trustream.errors import TrustreamError
from trustream.kafka.admin import Admin
from trustream.observe.metrics import LearnerMetrics
from trustream.service.history import JournalPosition
from trustream.service.learner.pending_forgets import Forget, PendingForgets, Place
from trustream.service.options import store_of
from trustream.service.replica import Committed
from trustream.settings.schema import ServiceConfig
from trustream.snapshots.store import DamagedStateError

KEPT = 2
HEADROOM = 1.05
"""The model grows while room is made for its copy."""

logger = logging.getLogger(__name__)


class Checkpointer:
    """Writes in a thread of its own. Whatever fails there, learning goes on.

    A deposed leader may still be writing. That is harmless: what it writes was committed, and it
    deletes only what two intact snapshots make needless.
    """

    def __init__(self, admin: Admin, config: ServiceConfig, metrics: LearnerMetrics) -> None:
        self._admin, self._config, self._metrics = admin, config, metrics
        self._store = store_of(config, "snapshot")
        self._thread = ThreadPoolExecutor(1, "snapshot")
        self._job: Future[None] | None = None
        self._finished = time.monotonic()
        self._owed = KEPT
        self._room: Future[ReservedBuffer] | None = None
        self._period = min(config.snapshot_every, config.refresh_every)
        # Even with no input, the journal must be cut as it ages.
        self._idle_period = max(self._period, config.keep_journal)
        self._duration = 0.0
        self._forgets = PendingForgets(admin, self._store)
        metrics.forget_time.set_function(lambda: self._forgets.latest)
        metrics.show_overdue("snapshots", partial(self._overdue, "snapshots", 0))
        in_journal = config.keep_journal + self._idle_period
        metrics.show_overdue("journal", partial(self._overdue, "journal", in_journal))

    def note_takeover(self, model: Committed) -> None:
        self._forgets.note_takeover(model.offset)

    def note_forget(self, model: Committed) -> None:
        """The step that was just committed had one."""
        self._forgets.add(Forget(model.offset, time.time()))

    def note_change(self) -> None:
        """A forgotten user is gone only when every snapshot that is kept is later than this."""
        self._owed = KEPT

    def is_due(self, model: Committed) -> bool:
        """Once it is time, and there is room to copy the model into without a long pause."""
        period = self._period if self._owed > 0 else self._idle_period
        if not self._room and self.is_idle() and time.monotonic() - self._finished >= period:
            self._room = self._thread.submit(
                ReservedBuffer, int(HEADROOM * model.engine.capture().words)
            )
        return bool(self._room and self._room.done())

    def is_idle(self) -> bool:
        return not self._job or self._job.done()

    def start(self, model: Committed) -> None:
        self._owed -= 1
        room, self._room = self._room.result() if self._room else None, None
        capture = model.engine.capture().detached(room)
        self._job = self._thread.submit(self._keep, model.offset, model.position, capture)

    def finish(self, model: Committed) -> None:
        """Write a last snapshot, so that the next start has nothing to replay."""
        self._thread.shutdown()
        if model.offset not in self._store.numbers():
            self._keep(model.offset, model.position, model.engine.capture())

    def _overdue(self, place: Place, allowed: float) -> float:
        """A forget gets `allowed`, the snapshot that is under way, and those that replace it."""
        deadline = allowed + self._duration + KEPT * (self._period + self._duration)
        return max(self._forgets.age(place) - deadline, 0)

    def _keep(self, number: int, position: JournalPosition, capture: Capture) -> None:
        started = time.monotonic()
        try:
            state = position.on(capture.state())
            facts = state.facts | self._forgets.facts(number, state)
            self._store.save(number, replace(state, facts=facts))
            del state
            self._store.verify(number)
            self._metrics.snapshot_time.set_to_current_time()
            self._prune(position.cursor.lineage, number)
            self._duration = time.monotonic() - started
        except Exception as error:  # a full disk above all, but no failure may stop learning
            self.note_change()
            self._metrics.snapshot_failures.inc()
            logger.error("A snapshot failed, so the journal keeps growing: %s", error)
        finally:
            self._finished = time.monotonic()

    def _prune(self, lineage: str, verified: int) -> None:
        kept: list[int] = []
        for number in self._store.numbers():
            if len(kept) < KEPT and (number == verified or self._is_intact(number, lineage)):
                kept.append(number)
        if len(kept) < KEPT:
            return
        with self._deleting("snapshots", "Old snapshots were not deleted"):
            try:
                self._store.delete(
                    *(n for n in self._store.begun() if n < kept[0] and n not in kept)
                )
            finally:
                self._forgets.note_erased("snapshots", min(self._store.begun(), default=0))
        with self._deleting("journal", "The journal was not truncated"):
            journal = self._admin.cluster.journal
            aged = self._admin.offsets_at([journal], time.time() - self._config.keep_journal)
            self._admin.truncate_journal(start := min(kept[-1], aged[journal][0]))
            self._forgets.note_erased("journal", start)

    @contextmanager
    def _deleting(self, place: Place, failure: str) -> Iterator[None]:
        """A failure in one place does not hold up the other. The next snapshot tries again."""
        try:
            yield
        except TrustreamError as error:
            self.note_change()
            self._metrics.deletion_failures.labels(place).inc()
            logger.error("%s, so forgotten users may remain: %s", failure, error)

    def _is_intact(self, number: int, lineage: str) -> bool:
        with suppress(DamagedStateError):
            self._store.verify(number)
            position = JournalPosition.of(self._store.manifest(number).facts)
            return position is not None and position.cursor.lineage == lineage
        return False
