"""The one writer of the profiles topic."""

import logging
import time
from itertools import compress

import polars as pl

from trustream.codec.json_events import ENCODER
from trustream.engine.erasures import Erasures
from trustream.kafka.admin import Admin
from trustream.kafka.cluster import MAX_MESSAGE_BYTES
from trustream.kafka.journal import JournalReader, Step
from trustream.kafka.outbox import Outbox
from trustream.kafka.sending import Records
from trustream.observe.metrics import RefreshMetrics
from trustream.refresh import changed_profiles, profile_records
from trustream.service.profile_topic import stamped
from trustream.service.published import Published, among
from trustream.service.pulse import Pulse

CHUNK = 5000
MAX_PROFILE_BYTES = MAX_MESSAGE_BYTES - 2048  # room for the key and the framing

logger = logging.getLogger(__name__)


class ProfileWriter:
    """A forget is followed by a tombstone, and never by a profile that was trained before it."""

    def __init__(
        self,
        admin: Admin,
        outbox: Outbox,
        journal: JournalReader,
        metrics: RefreshMetrics,
        pulse: Pulse,
        erasures: Erasures,
    ) -> None:
        """`erasures` are those of the snapshot that `journal` goes on from."""
        self._admin, self._outbox, self._journal = admin, outbox, journal
        self._metrics, self._pulse = metrics, pulse
        self._topic = admin.cluster.profiles
        self._erasures, self._published = erasures, Published()
        unheeded = self._published.load(admin, pulse, erasures)
        self.forgotten = dict.fromkeys(unheeded, journal.offset)
        """The journal offset after each forget since the snapshot that is being profiled."""
        self._erase(among(unheeded))

    def rebase(self, snapshot: int, users: pl.Series, erasures: Erasures) -> None:
        """From now on, profiles come from this snapshot. Whoever is not in it was forgotten."""
        self._erasures = erasures
        self.forgotten = {user: at for user, at in self.forgotten.items() if at > snapshot}
        self._erase(~among(users))

    def follow(self) -> None:
        """Wait briefly for forgets, and tombstone their users."""
        self._pulse.beat()
        steps = [(step, at) for step, at in self._journal.read() if isinstance(step, Step)]
        news = {user: at for step, at in steps for user in step.forgotten}
        if news:
            self.forgotten |= news
            self._erase(among(news))

    def catch_up(self) -> float:
        """Returns a time before which every forget has been followed."""
        asked, end = time.time(), self._admin.journal_end()
        while self._journal.offset < end:
            self.follow()
        self._metrics.tombstone_time.set(asked)
        return asked

    def publish(self, profiles: pl.DataFrame) -> int:
        """Write those that differ from what consumers have. Returns how many."""
        changed, written = changed_profiles(profiles, self._published.table()), 0
        for chunk in changed.iter_slices(CHUNK):
            self._pulse.beat()
            self.catch_up()
            chunk = chunk.filter(~among(self.forgotten))
            values = list(map(ENCODER.encode, profile_records(chunk)))
            fits = [len(value) <= MAX_PROFILE_BYTES for value in values]
            if not all(fits):
                logger.warning("Leaving out %d profiles that exceed 1 MB.", fits.count(False))
                chunk, values = chunk.filter(fits), list(compress(values, fits))
            if users := chunk["user"].to_list():
                self._outbox.commit(stamped(self._topic, users, values, self._erasures))
            self._published.put(chunk)
            self._metrics.written.inc(len(chunk))
            written += len(chunk)
        return written

    def _erase(self, whom: pl.Expr) -> None:
        """Users with no profile get no tombstone, which would put their id in the topic."""
        users = self._published.users(whom).to_list()
        if users:
            self._outbox.commit([Records(self._topic, users, [None] * len(users))])
            self._published.remove(users)
            self._metrics.tombstones.inc(len(users))
