"""The records of the profiles topic.

A forget that lies inside a snapshot may never have been tombstoned, and its user may be back. So
the profile of a user who was once forgotten says which forget it follows. Comparing that forget's
time with the record's own would not do, because an event may bear any date.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from trustream.engine.erasures import Erasures
from trustream.kafka.admin import Admin, distance
from trustream.kafka.cluster import Offsets
from trustream.kafka.reader import IDLE_SECONDS, Reader
from trustream.kafka.sending import Records

HEADER = "trustream.forgotten_at"


class Change(NamedTuple):
    key: bytes
    record: bytes
    """A tombstone's is empty."""
    forgotten_at: float
    """The user's last forget before the profile was trained, or minus infinity."""


def stamped(
    topic: str, users: Sequence[str], records: Sequence[bytes], erasures: Erasures
) -> Iterator[Records]:
    """`erasures` are those of the snapshot that the profiles were trained on."""
    profiles = zip(users, records, strict=True)
    for forgotten_at, run in groupby(profiles, lambda each: erasures.forgotten_at(each[0])):
        keys, values = zip(*run, strict=True)
        headers = {HEADER: str(forgotten_at)} if forgotten_at > -math.inf else None
        yield Records(topic, keys, values, headers)


class ProfileReader:
    def __init__(self, admin: Admin, offsets: Offsets) -> None:
        self._ends = admin.ends([admin.cluster.profiles], committed=False)
        self._reader = Reader(admin.cluster, offsets)

    @property
    def offsets(self) -> Offsets:
        return self._reader.offsets

    @property
    def is_behind(self) -> bool:
        """Whether some is left of what the topic held when this was opened."""
        return distance(self.offsets, self._ends) > 0

    def read(self) -> list[Change]:
        # Once it has caught up, the caller has other topics to wait for.
        polled = self._reader.read(IDLE_SECONDS if self.is_behind else 0)
        times = (float(time) if time else -math.inf for time in polled.header(HEADER))
        return list(map(Change, polled.keys, polled.values, times))

    def close(self) -> None:
        self._reader.close()
