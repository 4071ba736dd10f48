"""The published profiles, as a server holds them."""

from collections.abc import Iterable

from trustream.records import PROFILE_DECODER, Profile


class Profiles:
    """One thread writes, and any may read. As bytes, they cost the garbage collector nothing."""

    def __init__(self) -> None:
        self._records: dict[bytes, bytes] = {}
        self._forgets: dict[bytes, int] = {}

    def __len__(self) -> int:
        return len(self._records)

    def get(self, user: str, forgets: int) -> Profile | None:
        """The user's profile, unless it was trained before the last of so many forgets."""
        key = user.encode()
        # In the reverse of the order of writing, so an old record never passes for its successor.
        is_current = self._forgets.get(key, 0) >= forgets
        record = self._records.get(key)
        return PROFILE_DECODER.decode(record) if record and is_current else None

    def put(self, key: bytes, record: bytes, forgets: int = 0) -> None:
        """An empty record is a tombstone. `forgets` counts the user's before the training."""
        if record:
            self._records[key] = record
        else:
            self._records.pop(key, None)
        if forgets:
            self._forgets[key] = forgets
        else:
            self._forgets.pop(key, None)

    def forget(self, users: Iterable[str]) -> None:
        for user in users:
            self.put(user.encode(), b"")
