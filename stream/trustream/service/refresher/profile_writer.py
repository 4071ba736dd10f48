"""Publishes the profiles that changed, and the tombstones of forgotten users."""

import logging
import time
from collections.abc import Collection
from contextlib import closing
from itertools import compress

import polars as pl

from trustream.engine.erasures import Erasures
from trustream.ingest.json_events import ENCODER
from trustream.kafka.admin import Admin
from trustream.kafka.cluster import MAX_MESSAGE_BYTES
from trustream.kafka.journal import JournalReader, Step
from trustream.kafka.producer import Records, TransactionalProducer
from trustream.observe.metrics import RefreshMetrics
from trustream.records import PROFILE_DECODER
from trustream.refresh import PROFILE_SCHEMA, changed_profiles, profile_frame, profile_records
from trustream.service.health import Health
from trustream.service.profile_topic import ProfileReader, with_forget_counts

MAX_PARTS = 256
CHUNK = 5000
MAX_PROFILE_BYTES = MAX_MESSAGE_BYTES - 2048  # room for the key and the framing

logger = logging.getLogger(__name__)


class PublishedProfiles:
    """The last record of each user in the profiles topic.

    Changes are kept as separate frames for a while, since merging each would copy every profile.
    """

    def __init__(self) -> None:
        self._parts = [PROFILE_SCHEMA.to_frame()]

    def load(self, admin: Admin, health: Health, erasures: Erasures) -> list[str]:
        """Read the topic. Return the users whose profile was trained before a forget of theirs."""
        outdated: set[str] = set()
        with closing(ProfileReader(admin, admin.starts([admin.cluster.profiles]))) as reader:
            while reader.is_behind:
                health.heartbeat()
                latest = {each.key.decode(errors="replace"): each for each in reader.read()}
                standing = {user: each for user, each in latest.items() if each.record}
                self.remove([user for user in latest if user not in standing])
                self.put(profile_frame(PROFILE_DECODER.decode(c.record) for c in standing.values()))
                outdated.difference_update(latest)
                outdated.update(
                    user
                    for user, change in standing.items()
                    if change.forgets < erasures.forgets(user)
                )
        return list(outdated)

    def table(self) -> pl.DataFrame:
        if len(self._parts) > 1:
            self._parts = [_current(pl.concat(self._parts))]
        return self._parts[0]

    def users(self, whom: pl.Expr) -> pl.Series:
        """Return those of them who have a profile."""
        return _current(pl.concat(self._parts).select("user", "refresh").filter(whom))["user"]

    def put(self, profiles: pl.DataFrame) -> None:
        self._parts = [*self._parts, profiles]
        if len(self._parts) > MAX_PARTS or sum(map(len, self._parts)) > 2 * len(self._parts[0]):
            self.table()

    def remove(self, users: list[str]) -> None:
        self.put(PROFILE_SCHEMA.to_frame().clear(len(users)).with_columns(user=_ids(users)))


def among(users: Collection[str] | pl.Series) -> pl.Expr:
    return pl.col("user").is_in(_ids(users).implode())


def _ids(users: Collection[str] | pl.Series) -> pl.Series:
    return users if isinstance(users, pl.Series) else pl.Series(list(users), dtype=pl.String)


def _current(rows: pl.DataFrame) -> pl.DataFrame:
    """Keep each user's last row, unless it is a tombstone, which has no `refresh`."""
    return rows.filter(pl.col("user").is_last_distinct() & pl.col("refresh").is_not_null())


class ProfileWriter:
    """Follows each forget with a tombstone, and never with a profile trained before it."""

    def __init__(
        self,
        admin: Admin,
        producer: TransactionalProducer,
        journal: JournalReader,
        metrics: RefreshMetrics,
        health: Health,
        erasures: Erasures,
    ) -> None:
        """`erasures` are those of the snapshot that `journal` goes on from."""
        self._admin, self._producer, self._journal = admin, producer, journal
        self._metrics, self._health = metrics, health
        self._topic = admin.cluster.profiles
        self._erasures, self._published = erasures, PublishedProfiles()
        outdated = self._published.load(admin, health, erasures)
        self.forgotten = dict.fromkeys(outdated, journal.offset)
        """The journal offset after each forget since the snapshot that is being profiled."""
        self._erase(among(outdated))

    def switch_snapshot(self, snapshot: int, users: pl.Series, erasures: Erasures) -> None:
        """Switch to a newer snapshot, and tombstone the users who are not in it."""
        self._erasures = erasures
        self.forgotten = {user: at for user, at in self.forgotten.items() if at > snapshot}
        self._erase(~among(users))

    def follow(self) -> None:
        """Wait briefly for forgets, and tombstone their users."""
        self._health.heartbeat()
        steps = [(step, at) for step, at in self._journal.read() if isinstance(step, Step)]
        news = {user: at for step, at in steps for user in step.forgotten}
        if news:
            self.forgotten |= news
            self._erase(among(news))

    def catch_up(self) -> float:
        """Follow the journal to its end. Return a time before which no forget was missed."""
        asked, end = time.time(), self._admin.journal_end()
        while self._journal.offset < end:
            self.follow()
        self._metrics.tombstone_time.set(asked)
        return asked

    def publish(self, profiles: pl.DataFrame) -> int:
        """Write the profiles that differ from what consumers have. Return how many."""
        changed, written = changed_profiles(profiles, self._published.table()), 0
        for chunk in changed.iter_slices(CHUNK):
            self._health.heartbeat()
            self.catch_up()
            chunk = chunk.filter(~among(self.forgotten))
            values = list(map(ENCODER.encode, profile_records(chunk)))
            fits = [len(value) <= MAX_PROFILE_BYTES for value in values]
            if not all(fits):
                logger.warning("Leaving out %d profiles that exceed 1 MB.", fits.count(False))
                chunk, values = chunk.filter(fits), list(compress(values, fits))
            if users := chunk["user"].to_list():
                self._producer.commit(
                    with_forget_counts(self._topic, users, values, self._erasures)
                )
            self._published.put(chunk)
            self._metrics.written.inc(len(chunk))
            written += len(chunk)
        return written

    def _erase(self, whom: pl.Expr) -> None:
        """Tombstone those who have a profile. Others' ids must not enter the topic."""
        users = self._published.users(whom).to_list()
        if users:
            self._producer.commit([Records(self._topic, users, [None] * len(users))])
            self._published.remove(users)
            self._metrics.tombstones.inc(len(users))
