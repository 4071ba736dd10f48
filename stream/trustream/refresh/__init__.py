"""A graph view in, interest profiles out. Importing this loads no numerical library but NumPy."""

from trustream.refresh.digests import fingerprint
from trustream.refresh.result import (
    PROFILE_SCHEMA,
    Refresh,
    changed_profiles,
    profile_frame,
    profile_records,
)
from trustream.refresh.run import refresh

__all__ = [
    "PROFILE_SCHEMA",
    "Refresh",
    "changed_profiles",
    "fingerprint",
    "profile_frame",
    "profile_records",
    "refresh",
]
