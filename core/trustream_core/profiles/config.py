"""Settings of the profile model."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Interval

Weight = Annotated[float, Interval(ge=0, le=1000)]


@dataclass(frozen=True)
class RelationWeights:
    """How strongly each kind of relation ties two users together. Zero turns a kind off."""

    trust: Weight = 1.0
    follow: Weight = 1.0
    support: Weight = 1.0
    forward: Weight = 1.0


@dataclass(frozen=True)
class ProfileConfig:
    enabled: bool = True
    """Whether profiles are refreshed at all."""
    top_scores: Annotated[int, Ge(0)] = 12
    """How many of a user's best labels are published with their score."""
    embedding_size: Annotated[int, Interval(ge=2, le=512)] = 64
    """Width of the GCN's hidden layer, and so the length of every embedding."""
    word2vec: str | None = None
    """A word2vec file, text or binary, that encodes names and text in place of hashed n-grams."""
    weights: RelationWeights = RelationWeights()
