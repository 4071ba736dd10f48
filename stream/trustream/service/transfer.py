"""Events from files into Kafka, and from the journal back to a file."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

import polars as pl
from xopen import xopen

from trustream.codec.json_events import encode_events
from trustream.errors import TrustreamError
from trustream.kafka.access import access_of, require
from trustream.kafka.admin import Admin
from trustream.kafka.cluster import Cluster
from trustream.kafka.errors import OffsetGoneError
from trustream.kafka.journal import Claim, Entry, JournalReader, Step, events_of
from trustream.kafka.sending import Records, deliver
from trustream.kafka.topics import ensure_topics
from trustream.service.pulse import Pulse
from trustream.settings import Settings

logger = logging.getLogger(__name__)


def publish(settings: Settings, batches: Iterable[pl.DataFrame]) -> None:
    """Keyed by their user, so that each user's own events stay in order."""
    cluster = Cluster.of(settings)
    ensure_topics(Admin(cluster), settings.service.partitions, "publish")
    deliver(cluster, (Records(cluster.events, b["src"], encode_events(b)) for b in batches))


def record(settings: Settings, out: Path, follow: bool) -> int:
    """Write the journal's events in the order in which they were applied. Returns how many."""
    admin, count = Admin(Cluster.of(settings)), 0
    require(admin, access_of(admin.cluster, "record"))
    partial = out.with_name(f".partial-{out.name}")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        with xopen(partial, "wb") as file:
            for batch in _applied(admin, follow):
                file.write(b"".join(event + b"\n" for event in encode_events(batch)))
                count += len(batch)
        partial.replace(out)
    except TrustreamError as error:
        if not (follow and count):
            raise
        # What has been followed may have left the journal since.
        kept = partial.replace(out.with_name(f"incomplete-{out.name}"))
        raise TrustreamError(f"{error}. The {count:,} events so far are in {kept}") from None
    finally:
        with suppress(OSError):
            partial.unlink()
    return count


def _applied(admin: Admin, follow: bool) -> Iterator[pl.DataFrame]:
    entries = (entry for entry in _entries(admin, follow) if not isinstance(entry, Claim))
    for number, entry in enumerate(entries):
        if number == 0 and entry.cursor.sequence > 1:
            logger.warning(
                "The log lacks the earliest events, which have left the journal."
                " service.keep_journal says how long they stay."
            )
        if isinstance(entry, Step):
            yield events_of([entry])[0]


def _entries(admin: Admin, follow: bool) -> Iterator[Entry]:
    """All that is committed by now, or with `follow` by the time of the signal to stop."""
    pulse = Pulse()
    if follow:
        pulse.stop_on_signals()
    has_begun = False
    while True:
        try:
            for entry in _from_the_start(admin, follow, pulse):
                has_begun = True
                yield entry
            return
        except OffsetGoneError:
            # The leader may truncate the journal just before the first fetch, which leaves no gap.
            if has_begun:
                raise TrustreamError(
                    "the journal was truncated or recreated while it was being read. Try again, or"
                    " raise service.keep_journal"
                ) from None


def _from_the_start(admin: Admin, follow: bool, pulse: Pulse) -> Iterator[Entry]:
    with closing(JournalReader(admin.cluster, admin.journal_start())) as journal:
        while follow and not pulse.stopping:
            yield from (entry for entry, _ in journal.read())
        end = admin.journal_end()
        while journal.offset < end:
            if not (entries := journal.read()):
                admin.layout([admin.cluster.journal])  # or a dead broker would be awaited for ever
            yield from (entry for entry, _ in entries)
