"""Settings of the profile model."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge


@dataclass(frozen=True)
class ProfileConfig:
    enabled: bool = True
    """Whether profiles are refreshed at all."""
    top_scores: Annotated[int, Ge(0)] = 12
    """How many of a user's best labels are published with their score."""
