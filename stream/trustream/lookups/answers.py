"""The bodies of the requests, answers and errors of look-ups over HTTP."""

from typing import Annotated

from msgspec import Meta, Struct

from trustream.lookups.suggestions import Suggestion
from trustream.records import Profile, Trust

MAX_PAIRS = 1000
HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}

Id = Annotated[str, Meta(min_length=1)] | int
AsOf = Annotated[
    float, Meta(description="Epoch seconds. The answer reflects every event committed before then.")
]
NextSeq = Annotated[
    int, Meta(description="The answer reflects the event of every prediction with a lower seq.")
]


class Pair(Struct, gc=False):
    src: Id
    dst: Id


TwoIds = Annotated[list[Id], Meta(min_length=2, max_length=2)]
PairList = Annotated[list[Pair | TwoIds], Meta(max_length=MAX_PAIRS)]


class Pairs(Struct):
    pairs: PairList


class TrustAnswer(Trust, frozen=True):
    as_of: AsOf
    next_seq: NextSeq


class TrustAnswers(Struct):
    results: list[Trust]
    as_of: AsOf
    next_seq: NextSeq


class ProfileAnswer(Profile, frozen=True):
    as_of: AsOf
    next_seq: NextSeq


class Suggestions(Struct):
    user: str
    suggestions: list[Suggestion]
    as_of: AsOf
    next_seq: NextSeq


class Problem(Struct):
    """`reason` comes from a short, fixed list, and `detail` is for people."""

    reason: str
    detail: str


class RefusalError(Exception):
    def __init__(self, status: int, reason: str, detail: str) -> None:
        self.status, self.problem = status, Problem(reason, detail)
        self.headers = HEADERS.get(status, {})
