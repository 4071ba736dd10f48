"""The profiles that consumers see: the last record of each user in the profiles topic."""

from collections.abc import Collection
from contextlib import closing

import polars as pl

from trustream.engine.erasures import Erasures
from trustream.kafka.admin import Admin
from trustream.records import PROFILE_DECODER
from trustream.refresh import PROFILE_SCHEMA, profile_frame
from trustream.service.profile_topic import ProfileReader
from trustream.service.pulse import Pulse

MAX_PARTS = 256


class Published:
    """Changes pile up as frames, since merging each would copy every profile."""

    def __init__(self) -> None:
        self._parts = [PROFILE_SCHEMA.to_frame()]

    def load(self, admin: Admin, pulse: Pulse, erasures: Erasures) -> list[str]:
        """Read the topic. Returns the users whose profile was trained before a forget of theirs."""
        outdated: set[str] = set()
        with closing(ProfileReader(admin, admin.starts([admin.cluster.profiles]))) as reader:
            while reader.is_behind:
                pulse.beat()
                latest = {each.key.decode(errors="replace"): each for each in reader.read()}
                standing = {user: each for user, each in latest.items() if each.record}
                self.remove([user for user in latest if user not in standing])
                self.put(profile_frame(PROFILE_DECODER.decode(c.record) for c in standing.values()))
                outdated.difference_update(latest)
                outdated.update(
                    user
                    for user, change in standing.items()
                    if change.forgets < erasures.forgets(user)
                )
        return list(outdated)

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


def among(users: Collection[str] | pl.Series) -> pl.Expr:
    return pl.col("user").is_in(_ids(users).implode())


def _ids(users: Collection[str] | pl.Series) -> pl.Series:
    return users if isinstance(users, pl.Series) else pl.Series(list(users), dtype=pl.String)


def _standing(rows: pl.DataFrame) -> pl.DataFrame:
    """A row with no refresh is a tombstone."""
    return rows.filter(pl.col("user").is_last_distinct() & pl.col("refresh").is_not_null())
