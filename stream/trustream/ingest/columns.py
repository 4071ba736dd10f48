"""Which column of a table holds which field of an event."""

import re
from collections.abc import Sequence
from functools import lru_cache

from trustream.errors import UsageError
from trustream.ingest.batch import ATTRIBUTES
from trustream.ingest.reading import Reading
from trustream.settings.mapping import Source

Columns = dict[str, int]
"""Fields to positions."""

LINK_NAMES = {
    "src": "source from rater trustor truster follower voter",
    "dst": "target to ratee trustee followee dest destination",
    "sign": "rating weight vote score stars",
    "type": "event eventtype",
    "ts": "time timestamp date datetime createdat epoch",
    "id": "eventid",
}
USER_NAMES = {
    "user": "userid uid id node nodeid username",
    "name": "displayname fullname",
    "labels": "label interests interest tags topics categories category",
    "text": "bio description",
    "vector": "embedding",
}
FIELDS = [*LINK_NAMES, *USER_NAMES]
IGNORED = ("", "-", "_")


def by_position(reading: Reading) -> Columns | None:
    """Return the columns that `--columns dst,src,-,sign` gives, or None for any other form."""
    if not reading.columns or "=" in reading.columns:
        return None
    names = [name.strip() for name in reading.columns.split(",")]
    fields = [(_field(name), at) for at, name in enumerate(names) if name not in IGNORED]
    if len(dict(fields)) < len(fields):
        raise UsageError(f"--columns {reading.columns} names a field twice")
    return dict(fields)


def by_name(header: Sequence[str], reading: Reading) -> Columns:
    """Find the fields in a header, by their known names or by `--columns src=buyer,dst=seller`."""
    names, positions = [_folded(name) for name in header], by_position(reading)
    pairs = (pair.partition("=") for pair in (reading.columns or "").split(",") if pair)
    chosen = {} if positions else {_field(field): _folded(name) for field, _, name in pairs}
    if not {*chosen.values()} <= {*names, ""}:
        return {}
    columns = {field: names.index(name) for field, name in chosen.items() if name}

    free = {at: name for at, name in enumerate(names) if at not in columns.values()}
    for field in LINK_NAMES:
        if field not in chosen and (found := _candidates(field, free)):
            # With positions given, the names serve only to tell the header from the rows.
            if len(found) > 1 and not positions:
                first, second = (header[at].strip() for at in found[:2])
                raise UsageError(
                    f"both {first!r} and {second!r} could be {field}."
                    f" Choose one with --columns {field}={first}"
                )
            columns[field] = found[0]
    if "user" in names and ("type" in columns or not {"src", "dst"} & columns.keys()):
        columns |= {field: names.index(field) for field in USER_NAMES if field in names}
    return columns


def of_users(header: Sequence[str]) -> Columns:
    """Find the fields in the header of a table of users. An id outranks a user name."""
    names = [_folded(name) for name in header]
    known = {field: [field, *others.split()] for field, others in USER_NAMES.items()}
    found = {field: [names.index(n) for n in each if n in names] for field, each in known.items()}
    return {field: positions[0] for field, positions in found.items() if positions}


def of_source(header: Sequence[str], source: Source) -> Columns:
    """Find a mapping's fields in a header. Return none if one that it needs is missing."""
    columns = _match_source(header, source)
    return {} if _required_fields(source).keys() - columns.keys() else columns


def are_ours(header: Sequence[str]) -> bool:
    """Whether a header has trustream's own field names."""
    names = set(map(_folded, header))
    return {"src", "dst", "sign"} <= names or ("type" in names and bool(names & {"src", "user"}))


def is_complete(columns: Columns) -> bool:
    """Whether the columns say who each row is about."""
    is_about_users = "user" in columns and bool(columns.keys() & {"type", *ATTRIBUTES})
    return is_about_users or {"src", "dst"} <= columns.keys()


def unknown_header(header: Sequence[str], reading: Reading) -> UsageError:
    given = f" with --columns {reading.columns}" if reading.columns else ""
    return UsageError(
        f"cannot tell src and dst from the header {', '.join(header)!r:.200}{given}."
        " Name them, as in --columns src=buyer,dst=seller,sign=stars, or give the fields in order,"
        " as in --columns src,dst,sign."
    )


def unknown_source_header(header: Sequence[str], source: Source) -> UsageError:
    found = _match_source(header, source)
    missing = [path for field, path in _required_fields(source).items() if field not in found]
    return UsageError(
        f"the [[sources]] mapping needs {', '.join(missing)}, which the header"
        f" {', '.join(header)!r:.200} lacks. To read it without the mapping, give --source none."
    )


def unknown_users_header(header: Sequence[str]) -> UsageError:
    return UsageError(
        f"the header {', '.join(header)!r:.200} needs a column called user, and one called labels,"
        " name, text or vector"
    )


def _match_source(header: Sequence[str], source: Source) -> Columns:
    """Match each name exactly, or else loosely: `rater.id` finds `Rater ID`."""
    exact, names = [name.strip() for name in header], [_folded(name) for name in header]
    columns = {}
    for field, path in source.fields.items():
        if path in exact or names.count(_folded(path)) == 1:
            columns[field] = exact.index(path) if path in exact else names.index(_folded(path))
    # On a topic, Kafka's time would stand in for one that the mapping does not name.
    if source.ts is None and "ts" not in columns:
        others = LINK_NAMES["ts"].split()
        if len(found := [at for at, name in enumerate(names) if name in others]) == 1:
            columns["ts"] = found[0]
    return columns


def _required_fields(source: Source) -> dict[str, str]:
    fields = source.fields
    unnamed = {"type", *(("src", "dst") if "user" not in fields else ())}
    if "src" not in fields:
        unnamed.add("user")
    return {f: path for f, path in fields.items() if f in unnamed or f in source.named}


def _candidates(field: str, names: dict[int, str]) -> list[int]:
    """Return the positions that could hold a field. The field's own name outranks its aliases."""
    if exact := [at for at, name in names.items() if name == field]:
        return exact
    if field in ("src", "dst"):
        names = {at: re.sub("(user|node|id|name)+$", "", name) for at, name in names.items()}
    return [at for at, name in names.items() if name in (field, *LINK_NAMES[field].split())]


def _field(name: str) -> str:
    plain = _folded(name)
    for field, others in (LINK_NAMES | USER_NAMES).items():
        if plain in (field, *others.split()):
            return field
    raise UsageError(f"--columns: {name!r} is not one of {', '.join(FIELDS)}, or - to ignore")


@lru_cache(maxsize=1024)
def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
