"""The result of one refresh: its profiles, its validation score and the next warm start."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Self

import numpy as np
import polars as pl

from trustream.engine.state import State
from trustream.records import Profile
from trustream.refresh.table import profile_records

LEAST_DROP = 0.05
MOST_TURNOVER = 0.02
"""Among a thousand labels a few always come and go, and the task is still the same."""
PATIENCE = 2
"""How many refreshes in a row can be held back."""
BY_LABEL = ("keys", "label_")
"""The name prefixes of the weights that have a row for each label."""


@dataclass(frozen=True, eq=False)
class Refresh:
    """The profiles of one refresh, and what is needed to judge it and to start the next."""

    number: int
    """1 for the first refresh, and one more than the refresh that it started from."""
    f1: float | None
    """Micro-F1 of the labels decided for labelled users while their own were hidden."""
    validated: int
    """How many users `f1` was measured on."""
    fingerprint: str
    """A hash of the input. While the engine's view has the same, another refresh adds nothing."""
    recipe: str
    """A hash of the settings alone. The next refresh starts afresh if they have changed."""
    labels: list[str]
    profiles: pl.DataFrame
    """A row per user, in `PROFILE_SCHEMA`."""
    label_vectors: np.ndarray
    label_tally: np.ndarray
    """For each label, the validated users who rightly got it, who got it, and who hold it."""
    weights: dict[str, np.ndarray]
    """The warm start of the next refresh. No row belongs to a user."""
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
        """Return this refresh without these users, and without any label that only they held."""
        erased = pl.col("user").is_in(pl.Series(list(users), dtype=pl.String).implode())
        rest = replace(self, profiles=self.profiles.filter(~erased))
        orphans = _given_labels(self.profiles.filter(erased))
        if orphans:
            orphans -= _given_labels(rest.profiles)
        return rest._without_labels(orphans) if orphans else rest

    def _without_labels(self, labels: set[str]) -> Self:
        kept = np.array([label not in labels for label in self.labels])
        gone, entry = pl.Series(list(labels)).implode(), pl.element()
        return replace(
            self,
            labels=list(compress(self.labels, kept)),
            profiles=self.profiles.with_columns(
                pl.col("labels").list.filter(~entry.is_in(gone)),
                pl.col("scores").list.filter(~entry.struct.field("label").is_in(gone)),
            ),
            label_vectors=self.label_vectors[kept],
            label_tally=self.label_tally[kept],
            weights={
                name: rows[kept] if name.startswith(BY_LABEL) else rows
                for name, rows in self.weights.items()
            },
        )

    def is_clearly_worse_than(self, previous: "Refresh | None") -> bool:
        """Return whether to hold this refresh back, in favour of `previous`.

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

    def after_holding_back(self) -> Self:
        """Return this refresh, noting that a later one was held back in its favour.

        A drop that lasts is real, so after `PATIENCE` times it holds nothing back.
        """
        return replace(self, outlived=self.outlived + 1)

    def export(self) -> State:
        facts = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = facts.pop("weights") | {
            name: facts.pop(name) for name in ("label_vectors", "label_tally")
        }
        frames = {"profiles": facts.pop("profiles")}
        return State(facts, arrays, frames)

    @classmethod
    def restore(cls, state: State) -> Self:
        weights = dict(state.arrays)
        return cls(
            **state.facts,
            profiles=state.frames["profiles"],
            label_vectors=weights.pop("label_vectors"),
            label_tally=weights.pop("label_tally"),
            weights=weights,
        )


def _given_labels(profiles: pl.DataFrame) -> set[str]:
    return set(profiles["labels"].filter(profiles["given"]).explode().drop_nulls().unique())
