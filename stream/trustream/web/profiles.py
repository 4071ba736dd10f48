"""The published profiles, as a server holds them."""

import math
from collections.abc import Iterable

from trustream.records import PROFILE_DECODER, Profile


class Profiles:
    """One thread writes, and any may read. As bytes, they cost the garbage collector nothing."""

    def __init__(self) -> None:
        self._records: dict[bytes, bytes] = {}
        self._forgets: dict[bytes, float] = {}

    def __len__(self) -> int:
        return len(self._records)

    def get(self, user: str, forgotten_at: float) -> Profile | None:
        """The user's profile, unless it was trained before their forget of that time."""
        key = user.encode()
        # In the reverse of the order of writing, so an old record never passes for its successor.
        is_current = self._forgets.get(key, -math.inf) >= forgotten_at
        record = self._records.get(key)
        return PROFILE_DECODER.decode(record) if record and is_current else None

    def put(self, key: bytes, record: bytes, forgotten_at: float = -math.inf) -> None:
        """An empty record is a tombstone. `forgotten_at` is the last forget before the training."""
        if record:
            self._records[key] = record
        else:
            self._records.pop(key, None)
        if forgotten_at > -math.inf:
            self._forgets[key] = forgotten_at
        else:
            self._forgets.pop(key, None)

    def forget(self, users: Iterable[str]) -> None:
        for user in users:
            self.put(user.encode(), b"")
