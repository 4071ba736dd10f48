"""The ids in a look-up. They follow the rules of an event's, without the cost of a data frame."""

from trustream.errors import UsageError
from trustream_core.ids import MAX_ID_BYTES


def user_id(user: str | int, name: str = "user") -> str:
    """`name` is what a message calls it.

    >>> user_id(2**64 - 1)
    '18446744073709551615'
    """
    text = str(user)
    try:
        size = len(text.encode())
    except UnicodeError:
        raise UsageError(f"{name} is not UTF-8") from None
    if not size:
        raise UsageError(f"{name} is empty")
    if size > MAX_ID_BYTES:
        raise UsageError(f"{name} is longer than {MAX_ID_BYTES} bytes")
    return text


def pair_ids(src: str | int, dst: str | int) -> tuple[str, str]:
    src, dst = user_id(src, "src"), user_id(dst, "dst")
    if src == dst:
        raise UsageError("src and dst are the same user")
    return src, dst
