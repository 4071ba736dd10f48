"""The answers, from committed state. One thread keeps that up to date, and any other may ask."""

import math
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import polars as pl
from msgspec.structs import asdict, astuple

from trustream.engine.engine import Engine
from trustream.suggest import suggest
from trustream.web.answers import (
    ProfileAnswer,
    RefusalError,
    Suggestions,
    TrustAnswer,
    TrustAnswers,
)
from trustream.web.indexer import Indexer
from trustream.web.mirror import Mirror
from trustream.web.profiles import Profiles


class Shown(NamedTuple):
    mirror: Mirror
    indexer: Indexer
    freshness: dict[str, Any]
    """The fields that every answer ends with."""


class Lookups:
    def __init__(self, max_age: float) -> None:
        self.profiles = Profiles()
        self._max_age = max_age
        self._shown: Shown | None = None

    def show(self, engine: Engine, applied: list[pl.DataFrame] | None, as_of: float) -> Engine:
        """Answer from `engine` from now on. Returns the one that the caller must go on with.

        `applied` is what it has applied since the last call returned it, or None for another one.
        """
        freshness = {"as_of": round(as_of, 3), "next_seq": engine.counts.predictions}
        if not self._shown:
            mirror, indexer = Mirror(engine), Indexer(engine)
        else:
            mirror, indexer, _ = self._shown
            indexer.follow(engine, applied)
            if applied is None:
                mirror.replace(engine)
            elif applied:
                engine = mirror.exchange(engine, applied)
        self._shown = Shown(mirror, indexer, freshness)
        return engine

    def forget(self, users: Iterable[str]) -> None:
        """Their tombstones come later, and only while a refresher runs."""
        self.profiles.forget(users)  # looked up each time, since a reread replaces them

    def age(self) -> float:
        return time.time() - self._shown.freshness["as_of"] if self._shown else math.nan

    def why_unready(self) -> str | None:
        if not self._shown:
            return "look-ups are waiting for the learner's model"
        age = self.age()
        return f"look-ups are {age:.0f} s behind the journal" if age > self._max_age else None

    def trust(self, src: str, dst: str) -> TrustAnswer:
        shown = self._now()
        return TrustAnswer(*astuple(shown.mirror.ask([src], [dst])[0]), **shown.freshness)

    def trust_many(self, pairs: list[tuple[str, str]]) -> TrustAnswers:
        shown = self._now()
        answers = shown.mirror.ask([src for src, _ in pairs], [dst for _, dst in pairs])
        return TrustAnswers(answers, **shown.freshness)

    def profile(self, user: str) -> ProfileAnswer:
        shown = self._now()
        # A forget that lies inside a snapshot was never seen here.
        profile = self.profiles.get(user, shown.mirror.forgets(user))
        if not profile or not shown.mirror.knows([user])[0]:
            detail = "this user is unknown, forgotten, or newer than the last refresh"
            raise RefusalError(404, "no_profile", detail)
        return ProfileAnswer(**asdict(profile), **shown.freshness)

    def suggestions(self, user: str, limit: int) -> Suggestions:
        shown = self._now()
        found = suggest(shown.indexer.index, shown.mirror, user, limit)
        return Suggestions(user, found, **shown.freshness)

    def _now(self) -> Shown:
        if not self._shown:
            raise RefusalError(503, "not_ready", str(self.why_unready()))
        return self._shown
