"""What a sign model is: pure functions over one record per user and role, and some shared state."""

from collections.abc import Hashable
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from jaxtyping import Array, Bool, Float, UInt32

from trustream_core.signs.config import SignConfig

Record = TypeVar("Record")
Sign = Float[Array, ""]
"""+1 for trust, -1 for distrust, and 0 for none."""


class Context(NamedTuple):
    """What a prediction may know of an event, besides its users. Its own sign is not among it."""

    reverse: Sign  # what stands from the target to the source
    time: UInt32[Array, ""]  # epoch seconds, or 0 where unknown


class Ends(NamedTuple, Generic[Record]):
    """The records of a link's two users. An update changes the first two, and reads the others."""

    source: Record
    target: Record
    source_as_target: Record
    target_as_source: Record


class SignModel(Hashable, Protocol):
    """A module with these names. A record is a tree of 32-bit arrays, and has the count `seen`."""

    LEARNS_REPEATS: bool
    READS_BOTH_ROLES: bool

    def new_record(self, config: SignConfig, seed: UInt32[Array, ""]) -> Any: ...

    def new_shared(self, config: SignConfig) -> Any: ...

    def predict(self, config: SignConfig, shared: Any, ends: Ends[Any], context: Context, /) -> Any:
        """Return `p_trust`, the `threshold` that it must pass, and what `update` needs besides."""

    def update(
        self, config: SignConfig, shared: Any, ends: Ends[Any], prediction: Any, sign: Sign, /
    ) -> tuple[Any, Any, Any]:
        """Return the shared state, the source and the target, given what `predict` returned.

        A `sign` of 0 must leave the shared state as it is. The loop then discards the records.
        """

    def is_due(self, shared: Any) -> Bool[Array, ""]:
        """Return whether `periodic_update` must run before the next event."""

    def periodic_update(self, config: SignConfig, shared: Any) -> Any:
        """Return the shared state after the work that is done once for many events."""
