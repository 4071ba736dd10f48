"""The records that enter and leave trustream."""

from typing import Literal

import msgspec

Sign = Literal["trust", "distrust"]


class LinkEvent(msgspec.Struct, gc=False, omit_defaults=True):
    """Something that one user did to another, or a query about the two."""

    type: str
    src: str | int | None = None
    dst: str | int | None = None
    ts: float | str | None = None
    id: str | int | None = None


class UserEvent(msgspec.Struct, gc=False, omit_defaults=True):
    """`user` replaces the fields that it gives, and `forget` erases the user."""

    type: str
    user: str | int | None = None
    name: str | None = None
    labels: list[str | int] | None = None
    text: str | None = None
    vector: list[float] | None = None
    ts: float | str | None = None
    id: str | int | None = None


class Prediction(msgspec.Struct, frozen=True):
    """The answer to a trust, distrust or query event, made before the event was learned."""

    src: str
    dst: str
    p_trust: float
    predicted: Sign
    threshold: float
    actual: Sign | None
    standing: Sign | None
    src_seen: int
    dst_seen: int
    ts: float | None
    id: str | None
    seq: int


class Trust(msgspec.Struct, frozen=True):
    """The answer to a look-up: a prediction that belongs to no event."""

    src: str
    dst: str
    p_trust: float
    predicted: Sign
    threshold: float
    standing: Sign | None
    src_seen: int
    dst_seen: int


class Profile(msgspec.Struct, frozen=True):
    """A user's interests. `labels` are the user's own where `given`, and decided otherwise."""

    user: str
    labels: list[str]
    scores: dict[str, float]
    given: bool
    embedding: list[float]
    refresh: int


class DeadLetter(msgspec.Struct, frozen=True):
    """A record that was not applied: why, where it came from, and how it began."""

    reason: str
    detail: str
    origin: str
    raw: str
