"""A few records of the input topics, read without joining a group or committing an offset."""

import time
from contextlib import closing

from trustream.codec.preview import Outcome, outcomes
from trustream.errors import TrustreamError, UsageError
from trustream.kafka.access import require
from trustream.kafka.admin import Admin, distance
from trustream.kafka.cluster import DEADLINE, Cluster, Offsets
from trustream.kafka.errors import Acl
from trustream.kafka.reader import Reader
from trustream.service import inputs
from trustream.settings import Settings
from trustream.storage.matching import NO_SOURCE, named


def of_topics(
    settings: Settings, source: str | None, limit: int, *, oldest: bool
) -> tuple[list[Outcome], list[str]]:
    """What `limit` records of each source's topic become, and any doubts.

    With no source, it is the events topic.
    """
    cluster = Cluster.of(settings)
    inputs.check_sources(settings)
    topics = list(cluster.sources if source != NO_SOURCE else ()) or [cluster.events]
    if source and source != NO_SOURCE:
        if not (topic := named(settings.sources, source).topic):
            raise UsageError(f"the source {source} has no topic: give a log to preview")
        topics = [topic]
    admin, found, doubts = Admin(cluster), [], []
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
        doubts += (
            inputs.unseen_paths(settings.sources, topic) if some else [f"{topic} has no records"]
        )
    return found, doubts


def _read(
    settings: Settings, cluster: Cluster, starts: Offsets, ends: Offsets, enough: int | None
) -> list[tuple[float, Outcome]]:
    """Outcomes, each with its record's Kafka time."""
    found: list[tuple[float, Outcome]] = []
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
