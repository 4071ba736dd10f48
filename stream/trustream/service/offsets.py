"""Where to read the input topics, and where they end."""

import logging

from trustream.errors import TrustreamError
from trustream.kafka.admin import Admin, Layout, distance
from trustream.kafka.cluster import Offsets
from trustream.kafka.errors import BrokerError
from trustream.kafka.journal import Cursor

logger = logging.getLogger(__name__)


def resume(admin: Admin, cursor: Cursor, layout: Layout, skip_lost: bool) -> Cursor:
    """The cursor with which an epoch opens. A new source is read from its start.

    One that has left the settings keeps its place. Otherwise a standby with older settings, as in
    a rolling deployment, would have it read twice.
    """
    places = cursor.paused | {t: (cursor.topic_ids[t], at) for t, at in cursor.inputs.items()}
    offsets = _offsets(admin, places, layout, skip_lost)
    paused = {topic: place for topic, place in places.items() if topic not in offsets}
    for topic in paused.keys() & cursor.inputs.keys():
        logger.warning("%s is no longer among the [[sources]], and will not be read.", topic)
    return cursor.next(topic_ids=layout.ids, inputs=offsets, paused=paused)


def _offsets(
    admin: Admin, places: dict[str, tuple[str, list[int]]], layout: Layout, skip_lost: bool
) -> Offsets:
    """Where each input goes on, with any new partitions, if all that follows is still there."""
    topics = admin.cluster.inputs
    starts, ends = admin.starts(topics), admin.ends(topics, committed=False)
    offsets, losses = {}, []
    for topic in topics:
        topic_id, reached = places.get(topic, (None, []))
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
        for partition, place in enumerate(zip(wanted, starts[topic], ends[topic], strict=False)):
            offset, start, end = place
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
    """How far the input can be read, and how many records wait behind an open transaction."""
    # In the other order, records that arrive between the two questions would seem blocked.
    written = admin.ends(admin.cluster.inputs, committed=False)
    readable = admin.ends(admin.cluster.inputs)
    return readable, distance(readable, written)
