"""The tree of settings. Each section is declared beside the code that uses it."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, field_validator, model_serializer

from trustream.settings.caps import Caps
from trustream.settings.mapping import Source
from trustream.settings.service import ServiceConfig
from trustream_core.profiles.config import ProfileConfig
from trustream_core.signs.config import SignConfig

Preset = Literal["default", "paper"]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    preset: Preset = "default"
    """`paper` runs both models as published."""
    signs: SignConfig = SignConfig()
    profiles: ProfileConfig = ProfileConfig()
    caps: Caps = Caps()
    service: ServiceConfig = ServiceConfig()
    sources: tuple[Source, ...] = ()

    @field_validator("sources")
    @classmethod
    def _one_for_each_topic(cls, sources: tuple[Source, ...]) -> tuple[Source, ...]:
        topics = [source.topic for source in sources if source.topic]
        if twice := {topic for topic in topics if topics.count(topic) > 1}:
            raise ValueError(f"two sources read {min(twice)}. Give it one, with a map of types")
        return sources

    @model_serializer(mode="wrap", when_used="json")
    def _without_empty_sources(self, serialize: Any) -> dict[str, Any]:
        """In TOML, no `[[sources]]` could be added below `sources = []`."""
        return {key: value for key, value in serialize(self).items() if value != []}

    def of_models(self) -> dict[str, Any]:
        """The settings that decide what is computed. They travel with the state."""
        return self.model_dump(mode="json", exclude={"service", "sources"})
