"""The kinds of event, and the relations that they leave between two users."""

from enum import IntEnum, IntFlag


class Kind(IntEnum):
    """An event's type. Batches and journals hold these numbers, so they never change."""

    TRUST = 0
    DISTRUST = 1
    QUERY = 2
    FOLLOW = 3
    SUPPORT = 4
    FORWARD = 5
    UNFOLLOW = 6
    RETRACT = 7
    USER = 8
    FORGET = 9


class Relation(IntFlag):
    """What stands from one user to another: one byte for each direction of a pair."""

    TRUST = 1
    DISTRUST = 2
    FOLLOW = 4
    SUPPORT = 8
    FORWARD = 16
