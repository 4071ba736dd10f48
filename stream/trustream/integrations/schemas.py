"""JSON Schemas of the records, for consumers and producers in any language."""

from typing import Any

import msgspec

from trustream.records import (
    USERS_OF,
    DeadLetter,
    LinkEvent,
    Prediction,
    Profile,
    UserEvent,
    UserId,
)

OUTPUTS = {"prediction": Prediction, "profile": Profile, "dead-letter": DeadLetter}
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def schema_of(name: str) -> dict[str, Any]:
    """Unknown fields are allowed: events may carry them, and a later release may add some.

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
