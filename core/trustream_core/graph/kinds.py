"""The kinds of event, what each does, and the relations that they leave between two users."""

from enum import IntEnum, IntFlag
from typing import NamedTuple, Self

MAX_ID_BYTES = 1024  # here, so that the consumer kits can import it without NumPy


class Relation(IntFlag):
    """What stands from one user to another: one byte for each direction of a pair."""

    TRUST = 1
    DISTRUST = 2
    FOLLOW = 4
    SUPPORT = 8
    FORWARD = 16


EITHER_SIGN = Relation.TRUST | Relation.DISTRUST


class Effect(NamedTuple):
    """What an event of one kind does. Other modules build their tables from these."""

    is_link: bool = True
    """Whether it has a `src` and a `dst`. If not, it is about one `user`."""
    creates_users: bool = True
    is_answered: bool = False
    """Whether it gets a prediction."""
    sign: int = 0
    """What the sign model learns: 1, -1, or 0 for nothing. A kind with a sign must be a link,
    create users and be answered."""
    clears: int = 0
    """The relations from `src` to `dst` that it removes."""
    sets: int = 0
    """The relations that it then adds."""


class Kind(IntEnum):
    """An event's type: its number and its effect. Journals hold the numbers, so they never change.

    >>> [kind.name for kind in Kind if kind.effect.is_answered]
    ['TRUST', 'DISTRUST', 'QUERY']
    """

    effect: Effect

    def __new__(cls, number: int, effect: Effect) -> Self:
        kind = int.__new__(cls, number)
        kind._value_, kind.effect = number, effect
        return kind

    TRUST = 0, Effect(is_answered=True, sign=1, clears=EITHER_SIGN, sets=Relation.TRUST)
    DISTRUST = 1, Effect(is_answered=True, sign=-1, clears=EITHER_SIGN, sets=Relation.DISTRUST)
    QUERY = 2, Effect(is_answered=True, creates_users=False)
    FOLLOW = 3, Effect(sets=Relation.FOLLOW)
    SUPPORT = 4, Effect(sets=Relation.SUPPORT)
    FORWARD = 5, Effect(sets=Relation.FORWARD)
    UNFOLLOW = 6, Effect(creates_users=False, clears=Relation.FOLLOW)
    RETRACT = 7, Effect(creates_users=False, clears=EITHER_SIGN)
    USER = 8, Effect(is_link=False)
    FORGET = 9, Effect(is_link=False, creates_users=False)


EFFECTS = [kind.effect for kind in Kind]
"""By number."""
EVENT_TYPES = [kind.name.lower() for kind in Kind]
"""The names that records use, by number."""
LINK_TYPES = [EVENT_TYPES[kind] for kind in Kind if kind.effect.is_link]
USER_TYPES = [name for name in EVENT_TYPES if name not in LINK_TYPES]
