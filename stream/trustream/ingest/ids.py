"""What a user id is. `checks` applies the same limits and messages to columns of ids.

The consumer kits import this module, so it must not import NumPy, polars or JAX.
"""

from collections.abc import Iterable
from functools import cache
from numbers import Integral
from uuid import UUID

from trustream.arguments import wrong_type
from trustream.errors import UsageError
from trustream_core.graph.ids import MAX_ID_BYTES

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
    if type(user) is not int and not is_id_type(type(user)):
        raise wrong_type(name, "text or an integer", user)
    return str(user)


def id_texts(users: Iterable[object]) -> list[str | None]:
    """Return each id as text, or None where it has the wrong type."""
    return [str(user) if type(user) is int or is_id_type(type(user)) else None for user in users]


@cache
def is_id_type(cls: type) -> bool:
    # As text, None, True or 7.0 would name a user whom nobody meant.
    return cls is not bool and issubclass(cls, str | Integral | UUID)
