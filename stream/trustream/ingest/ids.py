"""What a user id is. `checks` applies the same limits and messages to columns of ids.

The consumer kits import this module, so it must not import NumPy, polars or JAX.
"""

from collections.abc import Iterable
from numbers import Integral
from uuid import UUID

from trustream.arguments import wrong_type
from trustream.errors import UsageError
from trustream_core.graph.kinds import MAX_ID_BYTES

ID_TYPES = str, int, Integral, UUID  # as text, None or 7.0 would name a user whom nobody meant
NO_ID = "is missing, empty, or neither text nor an integer"
TOO_LONG = f"is longer than {MAX_ID_BYTES} bytes"
SELF_LINK = "src and dst are the same user"


def user_id(user: object, name: str = "user") -> str:
    """Return a valid id as text, or raise a `UsageError` that calls it `name`.

    >>> user_id(2**64 - 1)
    '18446744073709551615'
    """
    text = user if type(user) is str else id_text(user, name)
    try:
        size = len(text.encode())
    except UnicodeError:
        raise UsageError(f"{name} is not UTF-8") from None
    if not 0 < size <= MAX_ID_BYTES:
        raise UsageError(f"{name} {TOO_LONG if size else 'is empty'}")
    return text


def pair_ids(src: object, dst: object) -> tuple[str, str]:
    """Return the valid ids of two different users, or raise `UsageError`."""
    pair = user_id(src, "src"), user_id(dst, "dst")
    if pair[0] == pair[1]:
        raise UsageError(SELF_LINK)
    return pair


def id_text(user: object, name: str) -> str:
    """Return an id as text, checking only its type."""
    if not has_id_type(user):
        raise wrong_type(name, "text or an integer", user)
    return str(user)


def id_texts(users: Iterable[object]) -> list[str | None]:
    """Return each id as text, or None where it has the wrong type."""
    # The commonest values are decided without a call, since this runs for every event.
    return [
        user
        if type(user) is str or user is None
        else (str(user) if type(user) is int or has_id_type(user) else None)
        for user in users
    ]


def has_id_type(user: object) -> bool:
    return isinstance(user, ID_TYPES) and not isinstance(user, bool)
