"""What a sign model is: pure functions over one record per user and role, and some shared state."""

from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from jaxtyping import Array, Bool, Float, UInt32

from trustream_core.signs.config import SignConfig

Record = TypeVar("Record")


class Link(NamedTuple):
    """One event. Signs are +1 for trust, -1 for distrust and 0 for none."""

    sign: Float[Array, ""]  # 0 where there is nothing to learn
    reverse: Float[Array, ""]  # what stands from the target to the source
    time: UInt32[Array, ""]  # epoch seconds, or 0 where unknown


class Ends(NamedTuple, Generic[Record]):
    """The records of a link's two users. A step moves the first two, and only reads the others."""

    source: Record
    target: Record
    source_as_target: Record
    target_as_source: Record


class Decision(NamedTuple):
    """The link is predicted to be trust where `p_trust > threshold`."""

    p_trust: Float[Array, ""]
    threshold: Float[Array, ""]


class SignModel(Protocol):
    """A module with these names. A record is a tree of 32-bit arrays, and has the count `seen`."""

    LEARNS_REPEATS: bool
    READS_BOTH_ROLES: bool

    def new_record(self, config: SignConfig, seed: UInt32[Array, ""]) -> Any: ...

    def new_shared(self, config: SignConfig) -> Any: ...

    def step(
        self, config: SignConfig, shared: Any, ends: Ends[Any], link: Link
    ) -> tuple[Any, Any, Any, Decision]:
        """Decide, then learn. Returns the shared state, the source, the target and the decision.

        Where `link.sign` is 0, the loop discards the two records.
        """

    def is_due(self, shared: Any) -> Bool[Array, ""]:
        """Whether `review` must run before the next step."""

    def review(self, config: SignConfig, shared: Any) -> Any:
        """The work that is done once for many events."""
