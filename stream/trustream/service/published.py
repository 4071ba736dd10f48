"""The profiles that consumers see: the last record of each user in the profiles topic."""

from collections.abc import Collection, Generator
from contextlib import closing

import msgspec
import polars as pl

from trustream.kafka.admin import Admin, distance
from trustream.kafka.reader import IDLE_SECONDS, Polled, Reader
from trustream.records import Profile
from trustream.refresh import PROFILE_SCHEMA, profile_frame
from trustream.service.pulse import Pulse

RECORDS_PER_READ = 20_000
DECODER = msgspec.json.Decoder(Profile)


class Published:
    def __init__(self) -> None:
        self.profiles = PROFILE_SCHEMA.to_frame()

    def follow(self, admin: Admin, pulse: Pulse) -> Generator[bool, None, None]:
        """Read the topic from its start. Yields whether all that it held then has been read."""
        topics = [admin.cluster.profiles]
        ends = admin.ends(topics, committed=False)
        with closing(Reader(admin.cluster, admin.starts(topics))) as reader:
            while True:
                pulse.beat()
                # Once it has caught up, the caller has other topics to wait for.
                wait = IDLE_SECONDS if distance(reader.offsets, ends) else 0
                if polled := reader.read(RECORDS_PER_READ, wait):
                    self._take(polled)
                yield not distance(reader.offsets, ends)

    def put(self, profiles: pl.DataFrame) -> None:
        self.profiles = pl.concat([self.profiles.join(profiles, "user", "anti"), profiles])

    def remove(self, users: Collection[str]) -> None:
        self.profiles = self.profiles.filter(~among(users))

    def _take(self, polled: Polled) -> None:
        latest = dict(zip(polled.keys, polled.values, strict=True))
        self.remove([key.decode(errors="replace") for key, value in latest.items() if not value])
        self.put(profile_frame(map(DECODER.decode, filter(None, latest.values()))))


def among(users: Collection[str] | pl.Series) -> pl.Expr:
    listed = users if isinstance(users, pl.Series) else pl.Series(list(users), dtype=pl.String)
    return pl.col("user").is_in(listed.implode())
