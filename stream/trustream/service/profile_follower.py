"""A server's copy of the profiles topic."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from trustream.kafka.admin import Admin, Layout, distance
from trustream.kafka.cluster import Offsets
from trustream.service.profile_topic import ProfileReader
from trustream.service.pulse import Pulse
from trustream.web.lookups import Lookups
from trustream.web.profiles import Profiles


class ProfileFollower:
    """After a failure it goes on where it was, or it would take back what forgets have erased."""

    def __init__(self, admin: Admin, pulse: Pulse, lookups: Lookups) -> None:
        self._admin, self._pulse, self._lookups = admin, pulse, lookups
        self._layout: Layout | None = None
        self._offsets: Offsets = {}

    @contextmanager
    def following(self) -> Iterator[Callable[[], None]]:
        """Look-ups have a whole copy once this is entered. Yields what reads on, a little."""
        topics = [self._admin.cluster.profiles]
        layout, starts = self._admin.layout(topics), self._admin.starts(topics)
        resumes = layout == self._layout and not distance(self._offsets, starts)
        with closing(ProfileReader(self._admin, self._offsets if resumes else starts)) as reader:
            if not resumes:
                self._lookups.profiles = self._read_all(reader)
                self._layout, self._offsets = layout, reader.offsets

            def read_on() -> None:
                self._read(reader, self._lookups.profiles)
                self._offsets = reader.offsets

            yield read_on

    def _read_all(self, reader: ProfileReader) -> Profiles:
        profiles = Profiles()
        while reader.is_behind:
            self._read(reader, profiles)
        return profiles

    def _read(self, reader: ProfileReader, profiles: Profiles) -> None:
        self._pulse.beat()
        for change in reader.read():
            profiles.put(*change)
