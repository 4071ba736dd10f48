"""The records that enter and leave trustream. Their JSON Schemas are made from these."""

from typing import Annotated, Any, Literal

import msgspec

from trustream_core.graph.kinds import LINK_TYPES, USER_TYPES


def _doc(description: str, **schema: Any) -> msgspec.Meta:
    """Annotate a field for the JSON Schema. Decoding checks none of it."""
    return msgspec.Meta(description=description, extra_json_schema=schema or None)


Sign = Literal["trust", "distrust"]
UserId = Annotated[str | int, _doc('The integer 7 is the string "7".', minLength=1)]
EventId = Annotated[str | int | None, _doc("Echoed in the prediction.")]
Time = Annotated[float | str | None, _doc("Epoch seconds or milliseconds, or ISO 8601.")]
Probability = Annotated[
    float,
    _doc("That a link from src to dst is trust, given that there is one.", minimum=0, maximum=1),
]
Predicted = Annotated[Sign, _doc("trust where p_trust is above the threshold.")]
Standing = Annotated[Sign | None, _doc("The sign that the pair already has, if any.")]
Seen = Annotated[int, _doc("The links learned for this end. At 0 it is a guess.", minimum=0)]


class LinkEvent(msgspec.Struct, gc=False, omit_defaults=True):
    """Something that one user did to another, or a query about the two."""

    type: Annotated[str, _doc("What src did.", enum=LINK_TYPES)]
    src: UserId | None = None
    dst: UserId | None = None
    ts: Time = None
    id: EventId = None


class UserEvent(msgspec.Struct, gc=False, omit_defaults=True):
    """`user` replaces the fields that it gives, and `forget` erases the user."""

    type: Annotated[str, _doc("Whether to update or to erase.", enum=USER_TYPES)]
    user: UserId | None = None
    name: str | None = None
    labels: Annotated[list[str | int] | None, _doc("[] makes the user unlabelled.")] = None
    text: str | None = None
    vector: Annotated[list[float] | None, _doc("An embedding of the user's content.")] = None
    ts: Time = None
    id: EventId = None


USERS_OF: dict[type[LinkEvent | UserEvent], tuple[str, ...]] = {
    LinkEvent: ("src", "dst"),
    UserEvent: ("user",),
}
"""The ids that an event must have, its Kafka key first. Decoding leaves them to later checks."""


class Prediction(msgspec.Struct, frozen=True):
    """The answer to a trust, distrust or query event, made before the event was learned."""

    src: str
    dst: str
    p_trust: Probability
    predicted: Predicted
    threshold: float
    actual: Annotated[Sign | None, _doc("The event's sign, or null for a query.")]
    standing: Standing
    src_seen: Seen
    dst_seen: Seen
    ts: Annotated[float | None, _doc("The event's time, in epoch seconds.")]
    id: Annotated[str | None, _doc("The event's id.")]
    seq: Annotated[int, _doc("Counts predictions from 0, with no gaps.", minimum=0)]


class Trust(msgspec.Struct, frozen=True):
    """The answer to a look-up: a prediction that belongs to no event."""

    src: str
    dst: str
    p_trust: Probability
    predicted: Predicted
    threshold: float
    standing: Standing
    src_seen: Seen
    dst_seen: Seen


class Profile(msgspec.Struct, frozen=True):
    """A user's interests. `labels` are the user's own where `given`, and decided otherwise."""

    user: str
    labels: list[str]
    scores: Annotated[dict[str, float], _doc("Of each decided label, and of the best few.")]
    given: bool
    embedding: list[float]
    refresh: Annotated[int, _doc("The number of the refresh that made it.")]


class DeadLetter(msgspec.Struct, frozen=True):
    """A record that was not applied: why, where it came from, and how it began."""

    reason: Annotated[str, _doc("A short code, such as unknown_type.")]
    detail: str
    origin: Annotated[str, _doc("file:line, or topic:partition:offset.")]
    raw: Annotated[str, _doc("The start of the record.")]


PROFILE_DECODER = msgspec.json.Decoder(Profile)
