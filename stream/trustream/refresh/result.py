"""Profiles as a table, and as records.

The outcome of one refresh.

Which profiles are worth publishing again.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Self

import msgspec
import numpy as np
import polars as pl

from trustream.engine.state import State
from trustream.records import Profile

PROFILE_SCHEMA = pl.Schema(
    {
        "user": pl.String(),
        "labels": pl.List(pl.String),
        "scores": pl.List(pl.Struct({"label": pl.String(), "score": pl.Float32})),
        "given": pl.Boolean(),
        "embedding": pl.List(pl.Float32),
        "refresh": pl.Int64(),
    }
)
SLICE_ROWS = 20_000


def profile_records(frame: pl.DataFrame) -> Iterator[Profile]:
    """The rows as records. Numbers are rounded, so that their JSON is short."""
    entry = pl.element().struct
    for rows in frame.iter_slices(SLICE_ROWS):
        columns = rows.select(
            "user",
            "labels",
            pl.col("scores").list.eval(entry.field("label")).alias("scored"),
            pl.col("scores").list.eval(entry.field("score").cast(pl.Float64).round_sig_figs(4)),
            "given",
            pl.col("embedding").list.eval(pl.element().cast(pl.Float64).round(3)),
            "refresh",
        )
        for user, labels, scored, scores, *rest in zip(
            *map(pl.Series.to_list, columns), strict=True
        ):
            yield Profile(user, labels, dict(zip(scored, scores, strict=True)), *rest)


def profile_frame(profiles: Iterable[Profile]) -> pl.DataFrame:
    """The table of some records, such as those read back from the profiles topic."""
    rows = [
        msgspec.structs.asdict(profile)
        | {"scores": [{"label": label, "score": score} for label, score in profile.scores.items()]}
        for profile in profiles
    ]
    return pl.DataFrame(rows, schema=PROFILE_SCHEMA)


LEAST_DROP = 0.05
MOST_TURNOVER = 0.02
"""Among a thousand labels a few always come and go, and the task is still the same."""
PATIENCE = 2
"""How many refreshes in a row can be held back."""
BY_LABEL = ("keys", "label_")
"""How the names begin of the weights that have a row for each label."""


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
    label_tally: np.ndarray
    """For each label, the validated users who rightly got it, who got it, and who hold it."""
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
        """The same refresh with these users erased, and any label that only they held."""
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
        arrays = facts.pop("weights") | {
            name: facts.pop(name) for name in ("label_vectors", "label_tally")
        }
        frames = {"profiles": facts.pop("profiles")}
        return State(facts, arrays, frames)

    @classmethod
    def restore(cls, state: State) -> Self:
        weights = dict(state.arrays)
        no_tally = np.zeros((len(state.facts["labels"]), 3), int)  # older states have none
        return cls(
            **state.facts,
            profiles=state.frames["profiles"],
            label_vectors=weights.pop("label_vectors"),
            label_tally=weights.pop("label_tally", no_tally),
            weights=weights,
        )


def _given_labels(profiles: pl.DataFrame) -> set[str]:
    return set(profiles["labels"].filter(profiles["given"]).explode().drop_nulls().unique())


SCORE_TOLERANCE = 0.1
EMBEDDING_TOLERANCE = 0.2
"""A distance between unit vectors: a cosine of 0.98."""


def changed_profiles(new: pl.DataFrame, published: pl.DataFrame) -> pl.DataFrame:
    """The rows of `new` that a consumer could tell from the user's row in `published`.

    Give the row that was last published for each user, not that of the last refresh, so that
    slow drift adds up until it is published.
    """
    if published.is_empty() or new.is_empty():
        return new
    places = published.select("user").with_row_index("place").unique("user", keep="last")
    place = new.select("user").join(places, on="user", how="left", maintain_order="left")["place"]
    changed = [
        _differ(new.slice(start, SLICE_ROWS), published[place.slice(start, SLICE_ROWS)])
        for start in range(0, new.height, SLICE_ROWS)
    ]
    return new.filter(pl.concat(changed))


def _differ(new: pl.DataFrame, old: pl.DataFrame) -> pl.Series:
    """Row by row. `old` is null where nothing was published."""
    return (
        _moved(_decided(new), _decided(old))
        | (new["given"] != old["given"])
        | _embeddings_moved(new["embedding"], old["embedding"])
        | _moved(new["scores"], old["scores"])
    ).fill_null(True)


def _embeddings_moved(new: pl.Series, old: pl.Series) -> pl.Series:
    comparable = (new.list.len() == old.list.len()).fill_null(False)
    gap = new - old.zip_with(comparable, new)
    return ~comparable | ((gap * gap).list.sum() > EMBEDDING_TOLERANCE**2)


def _decided(profiles: pl.DataFrame) -> pl.Series:
    """The labels as scores of 1: comparing lists of strings directly is several times slower."""
    certain = pl.struct(label=pl.element(), score=1.0)
    return profiles["labels"].list.eval(certain).alias("scores")


def _moved(new: pl.Series, old: pl.Series) -> pl.Series:
    """A label that only one side lists counts as zero on the other."""

    def entries(scores: pl.Series, sign: int) -> pl.DataFrame:
        listed = scores.to_frame().with_row_index().explode("scores").unnest("scores")
        return listed.with_columns(pl.col("score") * sign)

    gaps = pl.concat([entries(new, 1), entries(old, -1)]).group_by("index", "label").sum()
    moved = gaps.filter(pl.col("score").abs() > SCORE_TOLERANCE)["index"]
    return pl.repeat(False, len(new), eager=True).scatter(moved.unique(), True)
