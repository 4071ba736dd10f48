"""The records as Kafka's keys and values, and their JSON Schemas for other languages."""

from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from trustream.errors import TrustreamError, UsageError
from trustream.ingest.ids import id_texts
from trustream.records import (
    USERS_OF,
    DeadLetter,
    LinkEvent,
    Prediction,
    Profile,
    UserEvent,
    UserId,
)
from trustream_core.graph.kinds import EVENT_TYPES, USER_TYPES

Event = LinkEvent | UserEvent | Mapping[str, Any]
Record = TypeVar("Record")

OUTPUTS = {"prediction": Prediction, "profile": Profile, "dead-letter": DeadLetter}
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def encode_event(event: Event) -> tuple[bytes, bytes]:
    """Check an event, and return its key and value. The key keeps each user's events in order.

    >>> encode_event({"type": "trust", "src": 7, "dst": "bob"})
    (b'7', b'{"type":"trust","src":7,"dst":"bob"}')
    """
    try:
        fields = msgspec.to_builtins(dict(event) if isinstance(event, Mapping) else event)
        record = UserEvent if "type" in fields and fields["type"] in USER_TYPES else LinkEvent
        checked: Any = msgspec.convert(fields, record)
        value = msgspec.json.encode(checked)
    except (TypeError, ValueError, msgspec.ValidationError) as error:
        raise UsageError(f"not an event: {error}") from None
    if checked.type not in EVENT_TYPES:
        known = ", ".join(EVENT_TYPES)
        raise UsageError(f"not an event: {checked.type!r:.80} is not one of {known}")
    users = id_texts(getattr(checked, name) for name in USERS_OF[record])
    if not all(users):
        raise UsageError(f"a {checked.type} event needs {' and '.join(USERS_OF[record])}")
    return str(users[0]).encode(), value


def decode(record: type[Record], message: Any) -> Record:
    """Return the record in a message of kafka-python or aiokafka."""
    try:
        return msgspec.json.decode(message.value or b"", type=record)
    except (msgspec.DecodeError, UnicodeError) as error:
        origin = f"{message.topic}:{message.partition}:{message.offset}"
        raise TrustreamError(
            f"the record at {origin} is not a {record.__name__}: {error}"
        ) from None


def schema_of(name: str) -> dict[str, Any]:
    """Return a record's schema. It allows unknown fields, which a later release may add.

    >>> schema_of("dead-letter")["required"]
    ['reason', 'detail', 'origin', 'raw']
    """
    if name == "event":
        return DIALECT | {"title": "Event", "oneOf": list(map(_event, USERS_OF))}
    return DIALECT | _object(OUTPUTS[name])


def _object(record: type) -> dict[str, Any]:
    return msgspec.json.schema(record)["$defs"][record.__name__]


def _event(record: type[LinkEvent | UserEvent]) -> dict[str, Any]:
    schema = _object(record)
    schema["required"] += USERS_OF[record]
    schema["properties"] |= dict.fromkeys(USERS_OF[record], msgspec.json.schema(UserId))
    return schema
