"""The profiles that consumers see: the last record of each user in the profiles topic."""

from collections.abc import Callable, Collection, Generator
from contextlib import closing

import msgspec
import polars as pl

from trustream.kafka.admin import Admin, distance
from trustream.kafka.cluster import Offsets
from trustream.kafka.reader import IDLE_SECONDS, Polled, Reader
from trustream.records import Profile
from trustream.refresh import PROFILE_SCHEMA, profile_frame
from trustream.service.pulse import Pulse

DECODER = msgspec.json.Decoder(Profile)
MAX_PARTS = 256


def follow_profiles(
    admin: Admin,
    pulse: Pulse,
    take: Callable[[Polled, Offsets], None],
    start: Offsets | None = None,
) -> Generator[bool, None, None]:
    """Read the topic, by default from its start. Yields whether all that it held then is read.

    `take` gets some records, and the offsets that follow them.
    """
    topics = [admin.cluster.profiles]
    ends = admin.ends(topics, committed=False)
    with closing(Reader(admin.cluster, start or admin.starts(topics))) as reader:
        while True:
            pulse.beat()
            # Once it has caught up, the caller has other topics to wait for.
            if polled := reader.read(IDLE_SECONDS if distance(reader.offsets, ends) else 0):
                take(polled, reader.offsets)
            yield not distance(reader.offsets, ends)


class Published:
    """Changes pile up as frames, since merging each would copy every profile."""

    def __init__(self) -> None:
        self._parts = [PROFILE_SCHEMA.to_frame()]

    def follow(self, admin: Admin, pulse: Pulse) -> Generator[bool, None, None]:
        return follow_profiles(admin, pulse, lambda polled, _: self._take(polled))

    def table(self) -> pl.DataFrame:
        if len(self._parts) > 1:
            self._parts = [_standing(pl.concat(self._parts))]
        return self._parts[0]

    def users(self, whom: pl.Expr) -> pl.Series:
        """Those of them who have a profile."""
        return _standing(pl.concat(self._parts).select("user", "refresh").filter(whom))["user"]

    def put(self, profiles: pl.DataFrame) -> None:
        self._parts = [*self._parts, profiles]
        if len(self._parts) > MAX_PARTS or sum(map(len, self._parts)) > 2 * len(self._parts[0]):
            self.table()

    def remove(self, users: list[str]) -> None:
        self.put(PROFILE_SCHEMA.to_frame().clear(len(users)).with_columns(user=_ids(users)))

    def _take(self, polled: Polled) -> None:
        latest = dict(zip(polled.keys, polled.values, strict=True))
        self.remove([key.decode(errors="replace") for key, value in latest.items() if not value])
        self.put(profile_frame(map(DECODER.decode, filter(None, latest.values()))))


def among(users: Collection[str] | pl.Series) -> pl.Expr:
    return pl.col("user").is_in(_ids(users).implode())


def _ids(users: Collection[str] | pl.Series) -> pl.Series:
    return users if isinstance(users, pl.Series) else pl.Series(list(users), dtype=pl.String)


def _standing(rows: pl.DataFrame) -> pl.DataFrame:
    """A row with no refresh is a tombstone."""
    return rows.filter(pl.col("user").is_last_distinct() & pl.col("refresh").is_not_null())
