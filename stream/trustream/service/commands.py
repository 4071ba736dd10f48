"""The short commands that work on a service's topics: status, publish, record and preview."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import polars as pl
from xopen import xopen

from trustream.errors import TrustreamError, UsageError
from trustream.ingest.files.matching import NO_SOURCE, named
from trustream.ingest.json_events import encode_events
from trustream.ingest.preview import PreviewedRecord, outcomes
from trustream.kafka.access import access_of, require
from trustream.kafka.admin import Admin, distance
from trustream.kafka.cluster import DEADLINE, Cluster, Offsets
from trustream.kafka.errors import Acl, OffsetGoneError
from trustream.kafka.journal import Claim, Entry, JournalReader, Step, events_of
from trustream.kafka.producer import Records, deliver
from trustream.kafka.reader import Reader
from trustream.kafka.topics import ensure_topics
from trustream.service import inputs
from trustream.service.health import Health
from trustream.service.options import store_of
from trustream.settings import Settings

logger = logging.getLogger(__name__)


def status_of(settings: Settings) -> dict[str, Any]:
    """Return the leaders and the lag, and with `--state` the last snapshot and refresh."""
    cluster, config = Cluster.of(settings), settings.service
    admin = Admin(cluster)
    require(admin, access_of(cluster, "status"))
    learners, (ends, blocked) = admin.members("learner"), inputs.input_ends(admin)
    found: dict[str, Any] = {
        "leader": learners.leader,
        "standbys": learners.standbys,
        "refresher": admin.members("refresher").leader,
        "lag": distance(admin.input_offsets(), ends),
        "blocked": blocked,
    }
    if config.state:
        snapshot = store_of(config, "snapshot").newest_manifest()
        refresh = store_of(config, "refresh").newest_manifest()
        found |= {
            "snapshot_age_seconds": snapshot and round(time.time() - snapshot.time, 1),
            "snapshot_events": snapshot and snapshot.facts["counts"]["events"],
            "refresh": refresh and refresh.facts["number"],
            "refresh_age_seconds": refresh and round(time.time() - refresh.time, 1),
            "refresh_f1": refresh and refresh.facts["f1"],
        }
    return found


def publish(settings: Settings, batches: Iterable[pl.DataFrame]) -> None:
    """Send events, keyed by their user so that each user's own stay in order."""
    cluster = Cluster.of(settings)
    ensure_topics(Admin(cluster), settings.service.partitions, "publish")
    deliver(cluster, (Records(cluster.events, b["src"], encode_events(b)) for b in batches))


def record(settings: Settings, out: Path, follow: bool) -> int:
    """Write the journal's events in the order in which they were applied. Return how many."""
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
    """Yield all that is committed by now, or with `follow` by the time of the signal to stop."""
    health = Health()
    if follow:
        health.stop_on_signals()
    has_begun = False
    while True:
        try:
            for entry in _from_the_start(admin, follow, health):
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


def _from_the_start(admin: Admin, follow: bool, health: Health) -> Iterator[Entry]:
    with closing(JournalReader(admin.cluster, admin.journal_start())) as journal:
        while follow and not health.stopping:
            yield from (entry for entry, _ in journal.read())
        end = admin.journal_end()
        while journal.offset < end:
            if not (entries := journal.read()):
                admin.layout([admin.cluster.journal])  # or a dead broker would be awaited for ever
            yield from (entry for entry, _ in entries)


def preview_topics(
    settings: Settings, source: str | None, limit: int, *, oldest: bool
) -> tuple[list[PreviewedRecord], list[str]]:
    """Return what `limit` records of each source's topic become, and any warnings.

    With no source, it reads the events topic. It joins no group and commits no offset.
    """
    cluster = Cluster.of(settings)
    inputs.check_sources(settings)
    topics = list(cluster.sources if source != NO_SOURCE else ()) or [cluster.events]
    if source and source != NO_SOURCE:
        if not (topic := named(settings.sources, source).topic):
            raise UsageError(f"the source {source} has no topic: give a log to preview")
        topics = [topic]
    admin, found, warnings = Admin(cluster), [], []
    group = Acl("group", cluster.input_group, "Describe")
    require(admin, [*(Acl("topic", topic, "Read") for topic in topics), group])
    for topic in topics:
        starts, ends = admin.starts([topic]), admin.ends([topic])
        for partition, (start, end) in enumerate(zip(starts[topic], ends[topic], strict=False)):
            # A transaction's marker takes an offset too.
            starts[topic][partition] = start if oldest else max(start, end - 2 * limit)
        some = _read(settings, cluster, starts, ends, limit if oldest else None)
        some.sort(key=lambda timed: timed[0])
        found += [outcome for _, outcome in (some[:limit] if oldest else some[-limit:])]
        warnings += (
            inputs.unseen_paths(settings.sources, topic) if some else [f"{topic} has no records"]
        )
    return found, warnings


def _read(
    settings: Settings, cluster: Cluster, starts: Offsets, ends: Offsets, enough: int | None
) -> list[tuple[float, PreviewedRecord]]:
    """Return what the records between two offsets become, each with its Kafka time."""
    found: list[tuple[float, PreviewedRecord]] = []
    deadline = time.monotonic() + 3 * DEADLINE
    with closing(Reader(cluster, starts)) as reader:
        while distance(reader.offsets, ends) and not (enough and len(found) >= enough):
            if time.monotonic() > deadline:
                raise TrustreamError(f"Kafka is slow to give the records of {', '.join(starts)}")
            polled = reader.read()
            decoded, count = inputs.decode(polled, settings.sources), enough or len(polled)
            places = range(len(polled))
            some = outcomes(decoded, places, count, polled.origin, polled.values.__getitem__)
            found += zip(polled.times, some, strict=False)
    return found
