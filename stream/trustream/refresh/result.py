"""The outcome of one refresh."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import polars as pl

from trustream.engine.state import State
from trustream.records import Profile
from trustream.refresh.frames import profile_records

LEAST_DROP = 0.05
MOST_TURNOVER = 0.02
"""Among a thousand labels a few always come and go, and the task is still the same."""
PATIENCE = 2
"""How many refreshes in a row can be held back."""


@dataclass(frozen=True, eq=False)
class Refresh:
    number: int
    """1 for the first refresh, and one more than the refresh that it started from."""
    f1: float | None
    """Micro-F1 of the labels decided for labelled users while their own were hidden."""
    validated: int
    """How many users `f1` was measured on."""
    fingerprint: str
    """Of the input. If it still is that of the engine's view, another refresh would add nothing."""
    recipe: str
    """Of the settings alone. The next refresh starts afresh if they have changed."""
    labels: list[str]
    profiles: pl.DataFrame
    """A row per user, in `PROFILE_SCHEMA`."""
    label_vectors: np.ndarray
    weights: dict[str, np.ndarray]
    """Where the next refresh starts from. No row belongs to a user."""
    outlived: int = 0
    """How many later refreshes were held back in favour of this one."""

    @property
    def label_embeddings(self) -> dict[str, np.ndarray]:
        """Each label's unit vector, in the same space as the users' embeddings."""
        return dict(zip(self.labels, self.label_vectors, strict=True))

    def records(self) -> Iterator[Profile]:
        return profile_records(self.profiles)

    def profile(self, user: str) -> Profile | None:
        return next(profile_records(self.profiles.filter(pl.col("user") == user)), None)

    def without(self, users: Iterable[str]) -> Self:
        """The same refresh with these users erased."""
        erased = pl.Series(list(users), dtype=pl.String).implode()
        return replace(self, profiles=self.profiles.filter(~pl.col("user").is_in(erased)))

    def is_clearly_worse_than(self, previous: "Refresh | None") -> bool:
        """Whether this refresh should be held back. If it is, keep `previous.kept()`.

        Other settings or other labels make another task, whose score says nothing about this one.
        """
        if previous is None or previous.f1 is None or self.f1 is None:
            return False
        turnover = len(set(self.labels) ^ set(previous.labels)) / len(self.labels)
        if self.recipe != previous.recipe or turnover > MOST_TURNOVER:
            return False
        # Two standard errors of the difference, at the variance of a fair coin.
        chance = (1 / self.validated + 1 / previous.validated) ** 0.5
        return previous.outlived < PATIENCE and previous.f1 - self.f1 > max(LEAST_DROP, chance)

    def kept(self) -> Self:
        """This refresh, having been preferred to a later one.

        A drop that lasts is the new truth, so after `PATIENCE` times it holds nothing back.
        """
        return replace(self, outlived=self.outlived + 1)

    def export(self) -> State:
        facts = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = facts.pop("weights") | {"label_vectors": facts.pop("label_vectors")}
        frames = {"profiles": facts.pop("profiles")}
        return State(facts, arrays, frames)

    @classmethod
    def restore(cls, state: State) -> Self:
        weights = dict(state.arrays)
        return cls(
            **state.facts,
            profiles=state.frames["profiles"],
            label_vectors=weights.pop("label_vectors"),
            weights=weights,
        )
