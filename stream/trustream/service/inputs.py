"""Decodes the records of the input topics, and finds the offsets from which to read them."""

import logging
from collections.abc import Sequence
from functools import cache
from itertools import chain

import polars as pl

from trustream.errors import TrustreamError, UsageError
from trustream.ingest.batch import Decoded, Fault, dead_letter
from trustream.ingest.json_events import ENCODER, decode_events
from trustream.ingest.sources import RecordDecoder
from trustream.kafka.admin import Admin, TopicLayout, distance
from trustream.kafka.cluster import Offsets
from trustream.kafka.errors import BrokerError
from trustream.kafka.journal import Cursor
from trustream.kafka.reader import Polled
from trustream.settings import Settings
from trustream.settings.mapping import Source

logger = logging.getLogger(__name__)


def decode(polled: Polled, sources: Sequence[Source]) -> Decoded:
    """Turn records into events. An event without a time gets its record's Kafka time.

    An event's `place` is its record's index in `polled`.
    """
    decoded = _by_topic(polled, _decoders(tuple(sources)))
    batch = decoded.batch
    if batch["ts"].has_nulls():
        times = pl.Series(polled.times[batch["place"].to_numpy()], nan_to_null=True)
        batch = batch.with_columns(batch["ts"].zip_with(batch["ts"].is_not_null(), times))
    return decoded._replace(batch=batch)


@cache
def _decoders(sources: tuple[Source, ...]) -> dict[str, RecordDecoder]:
    return {source.topic: RecordDecoder(source) for source in sources if source.topic}


def _by_topic(polled: Polled, decoders: dict[str, RecordDecoder]) -> Decoded:
    topics = dict.fromkeys(polled.topics if decoders else ())
    readers = {t: decoders[t].decode if t in decoders else decode_events for t in topics}
    if len(readers) <= 1:
        return next(iter(readers.values()), decode_events)(polled.values, range(len(polled)))
    parts = []
    for topic, read in readers.items():
        places = [place for place, other in enumerate(polled.topics) if other == topic]
        parts.append(read([polled.values[place] for place in places], places))
    batches, faults, skipped = zip(*parts, strict=True)
    return Decoded(pl.concat(batches).sort("place"), sorted(chain(*faults)), sum(skipped))


def dead_letters(polled: Polled, faults: list[Fault]) -> list[bytes]:
    """Return the encoded dead letter of each fault."""
    letters = (dead_letter(f, polled.origin(f.place), polled.values[f.place]) for f in faults)
    return list(map(ENCODER.encode, letters))


def check_sources(settings: Settings) -> None:
    """Raise for a source that would otherwise fail only with its first record."""
    for source in settings.sources:
        if source.topic and source.rating and source.rating.trust_min is None:
            # A file is refused at its end if no rating was negative. A topic has no end.
            raise UsageError(
                f"the source {source.topic} must say which ratings are trust, as in sign ="
                f' {{ field = "{source.rating.field}", trust_min = 4, distrust_max = 2 }}.'
                " For signs, give 1 and -1."
            )
    _decoders(settings.sources)


def unseen_paths(sources: Sequence[Source], topic: str) -> list[str]:
    """Return a warning for each mapped field that no decoded record has had."""
    decoder = _decoders(tuple(sources)).get(topic)
    return [f"{topic}: {warning}" for warning in decoder.unseen_paths()] if decoder else []


def resume(admin: Admin, cursor: Cursor, layout: TopicLayout, skip_lost: bool) -> Cursor:
    """Return the cursor with which an epoch opens. A new source is read from its start.

    A source that has left the settings keeps its offsets. Otherwise a standby with older settings,
    as in a rolling deployment, would read it twice.
    """
    stored = cursor.paused | {t: (cursor.topic_ids[t], at) for t, at in cursor.inputs.items()}
    offsets = _offsets(admin, stored, layout, skip_lost)
    paused = {topic: at for topic, at in stored.items() if topic not in offsets}
    for topic in paused.keys() & cursor.inputs.keys():
        logger.warning("%s is no longer among the [[sources]], and will not be read.", topic)
    return cursor.next(topic_ids=layout.ids, inputs=offsets, paused=paused)


def _offsets(
    admin: Admin, stored: dict[str, tuple[str, list[int]]], layout: TopicLayout, skip_lost: bool
) -> Offsets:
    """Return where each input goes on, new partitions included. Raise if records were lost."""
    topics = admin.cluster.inputs
    starts, ends = admin.starts(topics), admin.ends(topics, committed=False)
    offsets, losses = {}, []
    for topic in topics:
        topic_id, reached = stored.get(topic, (None, []))
        # One broker may not know yet of partitions that another has told of. None may be left out,
        # or it would later be read again from its start.
        known = len(reached) if topic_id == layout.ids[topic] else 0
        if not known <= layout.partitions[topic] == len(starts[topic]) == len(ends[topic]):
            raise BrokerError(f"the brokers disagree on how many partitions {topic} has")
        if topic_id != layout.ids[topic]:
            offsets[topic] = starts[topic]
            if topic_id:
                losses.append(f"{topic} was deleted and created again")
            continue
        wanted = reached + [0] * (len(starts[topic]) - len(reached))
        offsets[topic] = []
        bounds = zip(wanted, starts[topic], ends[topic], strict=True)
        for partition, (offset, start, end) in enumerate(bounds):
            offsets[topic].append(min(max(offset, start), end))
            if offset < start:
                losses.append(
                    f"offsets {offset} to {start - 1} of {topic}:{partition} have expired"
                )
            elif offset > end:
                losses.append(f"{topic}:{partition} has shrunk from {offset} records to {end}")
    if losses and not skip_lost:
        raise TrustreamError(
            f"input may be lost: {'; '.join(losses)}."
            " To go on with the records that are there, run once with --skip-lost-input."
        )
    if losses:
        logger.warning("Going on although %s.", "; ".join(losses))
    return offsets


def input_ends(admin: Admin) -> tuple[Offsets, int]:
    """Return how far the input can be read, and how many records an open transaction blocks."""
    # In the other order, records that arrive between the two questions would seem blocked.
    written = admin.ends(admin.cluster.inputs, committed=False)
    readable = admin.ends(admin.cluster.inputs)
    return readable, distance(readable, written)
