"""Reads committed records from given offsets, without joining a group."""

from functools import cached_property
from operator import itemgetter
from typing import cast

import numpy as np
from confluent_kafka import KafkaError, Message
from numpy.typing import NDArray

from trustream.kafka.admin import partitions
from trustream.kafka.cluster import Cluster, Offsets
from trustream.kafka.errors import failure, raise_if_permanent, translated

IDLE_SECONDS = 0.1
"""How long a read waits for a first record. One that arrives ends the wait."""
MAX_RECORDS = 32_768
MAX_BYTES = 8 << 20
"""A read ends once it has passed either limit, so large records cannot fill memory."""
CONSUME_RECORDS = 128


class Polled:
    """The records of one read, as columns."""

    def __init__(self, messages: list[Message]) -> None:
        self._messages = messages

    def __len__(self) -> int:
        return len(self._messages)

    @cached_property
    def keys(self) -> list[bytes]:
        return [key or b"" for key in map(Message.key, self._messages)]

    @cached_property
    def values(self) -> list[bytes]:
        """The records' values. A tombstone's is empty."""
        return [value or b"" for value in map(Message.value, self._messages)]

    @cached_property
    def topics(self) -> list[str]:
        return cast(list[str], list(map(Message.topic, self._messages)))

    @cached_property
    def offsets(self) -> list[int]:
        return cast(list[int], list(map(Message.offset, self._messages)))

    @cached_property
    def times(self) -> NDArray[np.float64]:
        """Kafka's time of each record in epoch seconds, or NaN where it has none."""
        stamps = map(itemgetter(1), map(Message.timestamp, self._messages))
        milliseconds = np.fromiter(stamps, np.int64, len(self))
        return np.where(milliseconds < 0, np.nan, milliseconds / 1000)

    def header(self, name: str) -> list[str | bytes | None]:
        """Return each record's value for this header, or None."""
        return [
            dict(each).get(name) if each else None for each in map(Message.headers, self._messages)
        ]

    def origin(self, index: int) -> str:
        message = self._messages[index]
        return f"{message.topic()}:{message.partition()}:{message.offset()}"


class Reader:
    @translated()
    def __init__(self, cluster: Cluster, offsets: Offsets) -> None:
        self.offsets = offsets
        """Where the next read goes on. It is replaced, never changed in place."""
        self.consumer = cluster.consumer(
            {
                "enable.partition.eof": True,
                "on_commit": lambda error, _: raise_if_permanent(error),
                "session.timeout.ms": 3000,  # how long a commit, and so `close`, awaits the group
            }
        )
        self.consumer.assign(partitions(offsets))

    @translated()
    def read(self, wait: float = IDLE_SECONDS) -> Polled:
        """Return the records that have arrived, and move `offsets` past them."""
        messages = self._take(wait)
        notices = list(filter(Message.error, messages))
        for notice in notices:
            if (error := notice.error()) and error.code() != KafkaError._PARTITION_EOF:
                raise failure(error)
        # Offsets have gaps, so only positions and ends tell that nothing is left to read.
        reached = [(n.topic(), n.partition(), n.offset()) for n in notices]
        positions = self.consumer.position(partitions(self.offsets))
        reached += [(p.topic, p.partition, p.offset) for p in positions]
        offsets = {topic: each.copy() for topic, each in self.offsets.items()}
        for topic, partition, offset in cast(list[tuple[str, int, int]], reached):
            offsets[topic][partition] = max(offsets[topic][partition], offset)
        self.offsets = offsets
        return Polled([m for m in messages if not m.error()] if notices else messages)

    @translated()
    def commit_for_lag_tools(self, offsets: Offsets) -> None:
        """Move the group's offsets, without waiting and without retrying.

        They are not part of a transaction, because `send_offsets_to_transaction` can outlast its
        timeout for good when a coordinator dies.
        """
        self.consumer.commit(offsets=partitions(offsets), asynchronous=True)

    def _take(self, wait: float) -> list[Message]:
        """Take what has arrived. `consume` with a timeout would wait for its full count."""
        first = self.consumer.poll(wait)
        if first is None:
            return []
        messages, size = [first], len(first)
        while len(messages) < MAX_RECORDS and size < MAX_BYTES:
            more = self.consumer.consume(CONSUME_RECORDS, 0)
            messages += more
            size += sum(map(len, more))
            if len(more) < CONSUME_RECORDS:
                break
        return messages

    def close(self) -> None:
        self.consumer.close()
