"""Tracks the forgets whose users may still be in a snapshot or in the journal, for the metrics.

Each snapshot lists those up to itself and the journal has the rest, so a new leader knows them all.
"""

import logging
import threading
import time
from contextlib import closing
from typing import Any, Literal, NamedTuple

from trustream.engine.state import State
from trustream.kafka.admin import Admin
from trustream.kafka.errors import BrokerError
from trustream.kafka.journal import JournalReader, Step
from trustream.kafka.reader import Reader
from trustream.snapshots.store import SnapshotStore

MERGE_SECONDS = 60
"""The last forget of each such period stands for the others, which keeps the list short."""

ErasurePlace = Literal["snapshots", "journal"]

logger = logging.getLogger(__name__)


class PendingForget(NamedTuple):
    offset: int
    """Of the journal, just after its step. No snapshot from this number on holds the user."""
    time: float


class PendingForgets:
    """Shared by the learner's loop, its snapshot thread and the scrapes of its metrics."""

    def __init__(self, admin: Admin, store: SnapshotStore) -> None:
        self.latest = 0.0
        """The time of the last forget, pending or not."""
        self._admin, self._store = admin, store
        self._lock = threading.Lock()
        self._by_period: dict[int, PendingForget] = {}
        self._erased: dict[ErasurePlace, int] = {"snapshots": 0, "journal": 0}
        self._unrecovered: int | None = None
        """The offset up to which other leaders may have added and erased forgets."""

    def add(self, forget: PendingForget) -> None:
        period = int(forget.time // MERGE_SECONDS)
        with self._lock:
            self._by_period[period] = max(forget, self._by_period.get(period, forget))
            self.latest = max(self.latest, forget.time)

    def note_takeover(self, offset: int) -> None:
        self._unrecovered = offset

    def note_erased(self, place: ErasurePlace, offset: int) -> None:
        """Note that `place` holds nothing from before this offset of the journal."""
        with self._lock:
            self._erased[place] = offset
            everywhere = min(self._erased.values())
            self._by_period = {p: f for p, f in self._by_period.items() if f.offset > everywhere}

    def age(self, place: ErasurePlace) -> float:
        """Return the seconds since the oldest forget that has not reached `place`, or 0."""
        with self._lock:
            start = max(self._erased[place], self._unrecovered or 0)
            times = [forget.time for forget in self._by_period.values() if forget.offset > start]
        return time.time() - min(times) if times else 0.0

    def facts(self, number: int, state: State) -> dict[str, Any]:
        """Return what the snapshot of this number is to store about them."""
        count = int(state.frames["erasures"]["forgets"].sum())
        if (takeover := self._unrecovered) is not None and takeover <= number:
            self._recover(number, count)
            if self._unrecovered == takeover:
                self._unrecovered = None
        with self._lock:
            pending = sorted(self._by_period.values())
        return {"forgets": {"count": count, "latest": self.latest, "pending": pending}}

    def _recover(self, end: int, count: int) -> None:
        """Take on the forgets of earlier leaders, who applied `count` before the offset `end`."""
        numbers, manifest = self._store.numbers(), self._store.newest_manifest()
        stored = manifest.facts.get("forgets", {}) if manifest else {}
        self.latest = max(self.latest, stored.get("latest", 0.0))
        for forget in stored.get("pending", ()):
            self.add(PendingForget(*forget))
        self.note_erased("snapshots", min(self._store.begun(), default=0))
        try:
            self.note_erased("journal", start := self._admin.journal_start())
            if count != stored.get("count", 0):
                offsets = self._offsets_between(max([start, *numbers[:1]]), end)
                # Asking for a time is slow, and the last forget stands for those before it.
                for offset in {*offsets[:1], *offsets[-1:]}:
                    self.add(PendingForget(offset, self._time_before(offset)))
        except BrokerError as error:  # which must not hold up the snapshot
            logger.warning("The deadlines of recent forgets count from now. %s", error)
            if count != stored.get("count", 0):
                self.add(PendingForget(end, time.time()))

    def _offsets_between(self, start: int, end: int) -> list[int]:
        offsets: list[int] = []
        with closing(JournalReader(self._admin.cluster, start)) as journal:
            # A reader waits for ever for a broker that is down, but this question raises.
            while journal.offset < min(end, self._admin.journal_end()):
                steps = [(step, at) for step, at in journal.read() if isinstance(step, Step)]
                offsets += [at for step, at in steps if step.forgotten]
        return offsets

    def _time_before(self, offset: int) -> float:
        cluster = self._admin.cluster
        with closing(Reader(cluster, {cluster.journal: [offset - 1]})) as reader:
            while not (polled := reader.read()):
                self._admin.journal_end()
        return float(polled.times[0])
