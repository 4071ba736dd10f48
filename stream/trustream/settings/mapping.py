"""A platform's own topics, and how their records become events."""

from pydantic import BaseModel, ConfigDict


class Source(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    topic: str | None = None
