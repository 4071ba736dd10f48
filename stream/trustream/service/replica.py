"""Keeps a copy of the model: the newest snapshot, plus the journal since."""

import logging
import time
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from trustream.engine.engine import SEMANTICS, Applied, Engine
from trustream.engine.events import IS_ANSWERED
from trustream.engine.migrations import OLD_SEMANTICS
from trustream.errors import TrustreamError
from trustream.kafka.admin import Admin
from trustream.kafka.errors import BrokerError, OffsetGoneError
from trustream.kafka.journal import Claim, Cursor, Entry, Epoch, JournalReader, Step, events_of
from trustream.observe.metrics import ReplicaMetrics
from trustream.service.health import CHECK_SECONDS, Every, Health
from trustream.service.history import (
    RESTORE,
    JournalPosition,
    check_journal,
    leader_settings,
    newest_snapshot,
    save_verified,
)
from trustream.settings import Settings
from trustream.snapshots.store import SnapshotStore

logger = logging.getLogger(__name__)


@dataclass
class CommittedModel:
    """An engine that has applied the journal up to `offset`, and nothing else."""

    engine: Engine
    position: JournalPosition
    offset: int

    @property
    def cursor(self) -> Cursor:
        return self.position.cursor

    @property
    def semantics(self) -> int:
        return self.position.semantics

    def advance(self, cursor: Cursor, offset: int) -> None:
        """Record that the engine has applied the journal up to this entry."""
        self.position, self.offset = replace(self.position, cursor=cursor), offset


class HistoryGapError(Exception):
    """The journal does not go on from where the model is."""


class Replica:
    """The model of a standby or a server, and that of a leader until it takes over."""

    def __init__(
        self,
        admin: Admin,
        store: SnapshotStore,
        metrics: ReplicaMetrics,
        health: Health,
        on_forget: Callable[[list[str]], None] = lambda _: None,
    ) -> None:
        self.model: CommittedModel | None = None
        """None until the history has begun."""
        self.as_of = 0.0
        """The model holds everything that was committed before this time."""
        self.applied: list[pl.DataFrame] | None = None
        """Set this to a list to collect the batches. It is None again if the engine is replaced."""
        self._on_forget = on_forget
        self._ends: deque[tuple[int, float]] = deque(maxlen=3600)
        """Where the journal ended when, for the ends that have not been reached."""
        self._admin, self._store, self._metrics, self._health = admin, store, metrics, health
        self._topic = admin.cluster.journal
        self._loaded = -1
        self._diverged_at: int | None = None

    def catch_up(self, offset: int | None = None) -> None:
        """Apply the journal up to `offset`, or up to its present end."""
        target = self._admin.journal_end() if offset is None else offset
        with closing(self.follow(sets_readiness=False)) as progress:
            next(reached for reached in progress if reached >= target)

    def follow(self, *, sets_readiness: bool = True) -> Generator[int, None, None]:
        """Apply entries as they come, and yield the offset reached several times a second.

        With `sets_readiness`, the process is ready whenever it keeps up.
        """
        if not self.model:
            self._load()
        while True:
            try:
                with closing(self._read()) as progress:
                    for offset, keeps_up in progress:
                        if sets_readiness:
                            self._health.ready = keeps_up
                        yield offset
                continue
            except (HistoryGapError, OffsetGoneError) as error:
                is_gone = isinstance(error, OffsetGoneError)
            had_snapshot, end = self.model is not None, self._check()
            # A reader may also say so while brokers change places. That is no reason to restore.
            if is_gone and self.model and self._admin.journal_start() <= self.model.offset <= end:
                raise BrokerError(f"Kafka lost our place in {self._topic}")
            if not self._load():
                raise _history_lost(self._topic, had_snapshot)

    def upgrade(self, claimed: int) -> None:
        """Give the model of an earlier release today's semantics, and store it.

        A new leader calls this once it has caught up. Every other process must load that snapshot
        to follow the next epoch.
        """
        # A leader before this one may have got as far, and others may have loaded its snapshot.
        if self.model and self.model.semantics < SEMANTICS and self._load(self.model.offset):
            self.catch_up(claimed)
        if self.model and self.model.semantics < SEMANTICS:
            old, position = self.model.engine, replace(self.model.position, semantics=SEMANTICS)
            engine = Engine(old.settings, old.export())
            save_verified(self._store, claimed, position.added_to(engine.export()), "An upgrade")
            self.model, self._loaded = CommittedModel(engine, position, claimed), claimed

    def discard(self) -> None:
        """Drop a model that may be ahead of the journal."""
        self.model, self._loaded = None, -1

    def show_size(self) -> None:
        if self.model:
            self._metrics.users.set(self.model.engine.users)
            self._metrics.links.set(self.model.engine.links)

    def _read(self) -> Generator[tuple[int, bool], None, None]:
        """Yield the offset reached and whether we keep up, until a snapshot replaces the model."""
        check = Every(CHECK_SECONDS)
        start = self.model.offset if self.model else self._admin.journal_start()
        if start > self._admin.journal_end(committed=False):
            raise HistoryGapError
        with closing(JournalReader(self._admin.cluster, start)) as journal:
            keeps_up, end = False, self._check()
            while True:
                self._health.heartbeat()
                if check.is_due():
                    # Keeping up is being no further behind than the time between two checks.
                    keeps_up, end = journal.offset >= end, self._check()
                    self._metrics.journal_lag.set(max(end - journal.offset, 0))
                    self.show_size()
                    if self._diverged_at is not None and self._load(after=self._diverged_at - 1):
                        return
                self._apply(journal.read())
                keeps_up |= journal.offset >= end
                while self._ends and self._ends[0][0] <= journal.offset:
                    _, self.as_of = self._ends.popleft()
                yield journal.offset, keeps_up

    def _apply(self, entries: list[tuple[Entry, int]]) -> None:
        """Apply entries. Steps in a row become one batch, as each call has a fixed cost."""
        for kind, run in groupby(entries, lambda each: type(each[0])):
            if kind is Claim:
                continue
            some: tuple[Any, ...]
            some, offsets = zip(*run, strict=True)
            model, cursors = self.model, [entry.cursor for entry in some]
            if not model or not all(map(Cursor.follows, cursors, [model.cursor, *cursors])):
                raise HistoryGapError
            if kind is Step:
                self._apply_steps(model, some, offsets[-1])
            else:
                self._adopt(model, some[-1])
            model.advance(cursors[-1], offsets[-1])

    def _adopt(self, model: CommittedModel, epoch: Epoch) -> None:
        """Take on the settings of a new epoch."""
        _check_known(epoch.semantics)
        if epoch.semantics != model.semantics:
            raise HistoryGapError  # the leader has upgraded the model, and stored it
        engine = with_settings(model.engine, leader_settings(epoch.settings))
        if engine is not model.engine:
            model.engine, self.applied = engine, None

    def _apply_steps(self, model: CommittedModel, steps: Sequence[Step], offset: int) -> None:
        """Apply steps, and compare their scores with those that the leader published."""
        if model.semantics not in (SEMANTICS, *OLD_SEMANTICS):
            raise TrustreamError(
                f"the journal holds events applied with semantics version {model.semantics},"
                f" and this release has version {SEMANTICS}. Stop every learner of the earlier"
                " release with SIGTERM, the leader last, so that a snapshot covers them."
            )
        batch, lengths = events_of(steps)
        applied = model.engine.apply(batch)
        self._on_forget([user for step in steps for user in step.forgotten])
        if self.applied is not None:
            self.applied.append(batch)
        if model.semantics != SEMANTICS:
            return  # the same events are answered, but with other scores
        is_same = _checksums(batch, applied, lengths) == [s.checksum for s in steps]
        if not is_same and self._diverged_at is None:
            logger.warning("Scores differ from the leader's, as they may on another kind of CPU.")
            self._metrics.divergences.inc()
            self._diverged_at = offset

    def _load(self, after: int = -1) -> bool:
        """Load a snapshot that is newer than the last one, and return whether there was one."""
        found = newest_snapshot(self._store, self._admin, max(after, self._loaded))
        if not found:
            return False
        number, state, position = found
        _check_known(position.semantics)
        self.model = self.applied = None  # two models at once may not fit in memory
        engine = Engine(leader_settings(state.facts["settings"]), state, upgrade=False)
        self.model = CommittedModel(engine, position, number)
        self._loaded, self._diverged_at = number, None
        self._metrics.loads.inc()
        return True

    def _check(self) -> int:
        """Raise if the journal was recreated, and else return its end."""
        if self.model:
            check_journal(self.model.cursor, self._topic, self._admin.layout([self._topic]))
        asked, end = time.time(), self._admin.journal_end()
        self._ends.append((end, asked))
        return end


def with_settings(engine: Engine, settings: Settings) -> Engine:
    """Return the engine itself if it has these settings, and else a copy that has them."""
    if settings.of_models() == engine.settings.of_models():
        return engine
    return Engine(settings, engine.export(), upgrade=False)


def checksum(predictions: pl.DataFrame) -> int:
    return zlib.crc32(predictions["p_trust"].to_numpy().tobytes())


def _checksums(batch: pl.DataFrame, applied: Applied, lengths: Iterable[int]) -> list[int]:
    """Return the checksum of each step in a batch, given the steps' lengths."""
    is_answered = IS_ANSWERED.take(batch["kind"].to_numpy())
    is_answered[[fault.place for fault in applied.refused]] = False
    ends = np.flatnonzero(is_answered).searchsorted([0, *accumulate(lengths)])
    return [checksum(applied.predictions[start:end]) for start, end in pairwise(ends.tolist())]


def _check_known(semantics: int) -> None:
    if semantics > SEMANTICS:
        raise TrustreamError(
            f"the model has semantics version {semantics}, and this release of trustream knows"
            f" version {SEMANTICS}. Upgrade it."
        )


def _history_lost(journal: str, had_snapshot: bool) -> TrustreamError:
    cause = "no intact snapshot that it goes on from" if had_snapshot else "no snapshot"
    return TrustreamError(
        f"{journal} holds a history, and --state has {cause}. Give every process the same --state."
        f" If that is lost, {RESTORE}."
    )
