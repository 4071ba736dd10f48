"""Writes and reads the records of the profiles topic.

The profile of a user who was once forgotten has a header with the number of their forgets. That
shows a profile to be outdated even if it never got a tombstone and its user has come back. The
forgets' times would not do, because an event may bear any date.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from trustream.engine.erasures import Erasures
from trustream.kafka.admin import Admin, distance
from trustream.kafka.cluster import Offsets
from trustream.kafka.producer import Records
from trustream.kafka.reader import IDLE_SECONDS, Reader

HEADER = "trustream.forgets"


class ProfileChange(NamedTuple):
    key: bytes
    record: bytes
    """A tombstone's is empty."""
    forgets: int
    """How often the user had been forgotten when the profile was trained."""


def with_forget_counts(
    topic: str, users: Sequence[str], records: Sequence[bytes], erasures: Erasures
) -> Iterator[Records]:
    """Yield profile records, with the header from the `erasures` of their snapshot."""
    profiles = zip(users, records, strict=True)
    for forgets, run in groupby(profiles, lambda each: erasures.forgets(each[0])):
        keys, values = zip(*run, strict=True)
        headers = {HEADER: str(forgets)} if forgets else None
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

    def read(self) -> list[ProfileChange]:
        # Once it has caught up, the caller has other topics to wait for.
        polled = self._reader.read(IDLE_SECONDS if self.is_behind else 0)
        forgets = (int(count or 0) for count in polled.header(HEADER))
        return list(map(ProfileChange, polled.keys, polled.values, forgets))

    def close(self) -> None:
        self._reader.close()
