"""Checks of what a Python caller passes, so that a wrong type is named where it comes in."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from numbers import Number
from typing import Any

from trustream.errors import UsageError
from trustream.ingest.reading import Reading

READING_OPTIONS = [field.name for field in fields(Reading)]
READING_TYPES = {
    "text": (str, ["source", "columns", "time_format", "encoding"]),
    "a number": (Number, ["trust_min", "distrust_max"]),
}


def wrong_type(name: str, wanted: str, given: Any) -> UsageError:
    return UsageError(f"{name} must be {wanted}, not {type(given).__name__}")


def path_of(path: Any, name: str) -> str:
    """Return a path or a URL as text."""
    if not isinstance(path, str | os.PathLike):
        raise wrong_type(name, "a path", path)
    if path == "":
        raise UsageError(f"{name} is empty")
    return os.fsdecode(path)


def settings_of(settings: Any) -> Mapping[str, Any]:
    if not isinstance(settings, Mapping | None):
        raise wrong_type("settings", 'a dictionary such as {"signs.rank": 16}', settings)
    return settings or {}


def reading_of(options: Mapping[str, Any]) -> Reading:
    """Return the `Reading` for a caller's keyword options. None means the default."""
    for name in sorted(options.keys() - READING_OPTIONS):
        raise UsageError(
            f"unknown option {name}. Those for reading are {', '.join(READING_OPTIONS)}."
        )
    given = {name: value for name, value in options.items() if value is not None}
    if type(given.get("source")) is int:  # a source's number
        given["source"] = str(given["source"])
    for wanted, (kind, names) in READING_TYPES.items():
        for name in names:
            if name in given and not isinstance(given[name], kind):
                raise wrong_type(name, wanted, given[name])
    return Reading(**given)


def label_sets_of(associations: Any) -> list[list[str]]:
    return [
        [str(label) for label in listed(labels, "a set of associations", "a list of labels")]
        for labels in listed(associations, "associations", "a path or a list of label sets")
    ]


def listed(items: Any, name: str, wanted: str) -> list[Any]:
    if not isinstance(items, Iterable) or isinstance(items, str | bytes | Mapping):
        raise wrong_type(name, wanted, items)
    return list(items)
