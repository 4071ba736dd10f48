"""Writes the leader's snapshots, and deletes the snapshots and journal that they replace."""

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
from trustream.service.learner.pending_forgets import ErasurePlace, PendingForget, PendingForgets
from trustream.service.options import store_of
from trustream.service.replica import CommittedModel
from trustream.settings.schema import ServiceConfig
from trustream.snapshots.store import DamagedStateError

KEPT = 2
HEADROOM = 1.05
"""The model grows while the buffer for its copy is reserved."""

logger = logging.getLogger(__name__)


class Checkpointer:
    """Writes snapshots in a thread of its own. Whatever fails there, learning goes on.

    A deposed leader may still be writing. That is harmless: what it writes was committed, and it
    deletes only what two intact snapshots make needless.
    """

    def __init__(self, admin: Admin, config: ServiceConfig, metrics: LearnerMetrics) -> None:
        self._admin, self._config, self._metrics = admin, config, metrics
        self._store = store_of(config, "snapshot")
        self._thread = ThreadPoolExecutor(1, "snapshot")
        self._job: Future[None] | None = None
        self._finished = time.monotonic()
        self._snapshots_owed = KEPT
        self._buffer: Future[ReservedBuffer] | None = None
        self._period = min(config.snapshot_every, config.refresh_every)
        # Even with no input, the journal must be cut as it ages.
        self._idle_period = max(self._period, config.keep_journal)
        self._duration = 0.0
        self._forgets = PendingForgets(admin, self._store)
        metrics.forget_time.set_function(lambda: self._forgets.latest)
        metrics.show_overdue("snapshots", partial(self._overdue, "snapshots", 0))
        in_journal = config.keep_journal + self._idle_period
        metrics.show_overdue("journal", partial(self._overdue, "journal", in_journal))

    def note_takeover(self, model: CommittedModel) -> None:
        self._forgets.note_takeover(model.offset)

    def note_forget(self, model: CommittedModel) -> None:
        """Start the erasure deadlines of a forget in the step that was just committed."""
        self._forgets.add(PendingForget(model.offset, time.time()))

    def note_change(self) -> None:
        """Ask for `KEPT` more snapshots, after which none holds a user forgotten by now."""
        self._snapshots_owed = KEPT

    def is_due(self, model: CommittedModel) -> bool:
        """Return whether it is time, and a buffer is ready so that copying will be quick."""
        period = self._period if self._snapshots_owed > 0 else self._idle_period
        if not self._buffer and self.is_idle() and time.monotonic() - self._finished >= period:
            self._buffer = self._thread.submit(
                ReservedBuffer, int(HEADROOM * model.engine.capture().words)
            )
        return bool(self._buffer and self._buffer.done())

    def is_idle(self) -> bool:
        return not self._job or self._job.done()

    def start(self, model: CommittedModel) -> None:
        """Copy the model, and write it in the background."""
        self._snapshots_owed -= 1
        buffer, self._buffer = self._buffer.result() if self._buffer else None, None
        capture = model.engine.capture().detached(buffer)
        self._job = self._thread.submit(
            self._write_and_prune, model.offset, model.position, capture
        )

    def finish(self, model: CommittedModel) -> None:
        """Write a last snapshot, so that the next start has nothing to replay."""
        self._thread.shutdown()
        if model.offset not in self._store.numbers():
            self._write_and_prune(model.offset, model.position, model.engine.capture())

    def _overdue(self, place: ErasurePlace, allowed: float) -> float:
        """Return the seconds by which the oldest forget in `place` has missed its deadline.

        A forget gets `allowed`, the snapshot that is under way, and those that replace it.
        """
        deadline = allowed + self._duration + KEPT * (self._period + self._duration)
        return max(self._forgets.age(place) - deadline, 0)

    def _write_and_prune(self, number: int, position: JournalPosition, capture: Capture) -> None:
        """Write a snapshot, read it back, and prune."""
        started = time.monotonic()
        try:
            state = position.added_to(capture.state())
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
        """Delete older snapshots and truncate the journal, if `KEPT` snapshots are intact."""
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
    def _deleting(self, place: ErasurePlace, failure: str) -> Iterator[None]:
        """Log and count a failed deletion, and go on. The next snapshot tries again."""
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
