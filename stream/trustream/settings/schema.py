"""The tree of settings. The models' sections are declared beside their code."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import Ge, Interval
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_serializer

from trustream.settings.mapping import Source
from trustream_core.profiles.config import ProfileConfig
from trustream_core.signs.config import SignConfig

Preset = Literal["default", "paper"]
Seconds = Annotated[float, Interval(gt=0, le=1e8)]


@dataclass(frozen=True)
class Caps:
    """Bounds on the graph, and so on memory. An event that would pass one is dead-lettered."""

    # The link table has 27 bits for a row, and forgotten users hold theirs until a sweep.
    users: Annotated[int, Interval(ge=2, le=100_000_000)] = 50_000_000
    links: Annotated[int, Interval(ge=1, le=1_000_000_000)] = 1_000_000_000
    """Pairs of users with any relation, in either direction."""
    labels: Annotated[int, Interval(ge=1)] = 10_000
    """Different labels in use."""


@dataclass(frozen=True)
class ServiceConfig:
    """Settings of the Kafka service. None of them changes what the models compute."""

    bootstrap_servers: str | None = None
    """Kafka's brokers, as HOST:PORT with commas between them."""
    kafka_config: str | None = None
    """A file of librdkafka properties for every client, such as those of SASL and TLS."""
    state: str | None = None
    """The folder or fsspec URL of the snapshots. Every process of a service shares it."""
    prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,200}$")] = "trustream"
    """The start of every topic, group and transactional id."""
    partitions: Annotated[int, Ge(1)] = 8
    """Of the events, predictions and profiles topics, when trustream creates them."""
    replicas: Annotated[int, Ge(1)] | None = None
    """Of the topics that trustream creates. By default one on each broker, up to three."""
    refresh_every: Seconds = 60
    """From the end of one refresh of the profiles to the start of the next."""
    snapshot_every: Seconds = 60
    """From the end of one snapshot to the start of the next, or `refresh_every` if shorter."""
    keep_journal: Annotated[float, Interval(ge=0, le=1e8)] = 3600
    """Seconds for which applied events stay in the journal, even when snapshots cover them."""
    session_timeout: Annotated[float, Interval(ge=1, le=300)] = 6
    """Seconds of silence after which a leader is replaced. By default brokers refuse under 6."""
    metrics_host: str = "127.0.0.1"
    metrics_port: Annotated[int, Interval(ge=1, le=65535)] | None = None
    """Where /metrics, /healthz and /readyz are served, if anywhere."""
    http: str | None = None
    """Where look-ups are served, as HOST:PORT or a PORT on loopback, if anywhere."""
    http_token_file: str | None = None
    """Holds the bearer token of look-ups. Any address but loopback needs one."""
    http_max_age: Annotated[float, Interval(ge=2, le=1e8)] = 5
    """A server whose answers may lack more than this many seconds of the journal is not ready."""
    log_format: Literal["text", "json"] = "text"


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    preset: Preset = "default"
    """`paper` runs both models as their papers define them."""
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
        """Leave out `sources = []`, below which TOML would allow no `[[sources]]`."""
        return {key: value for key, value in serialize(self).items() if value != []}

    def of_models(self) -> dict[str, Any]:
        """Return the settings that decide what is computed. They are stored with the state."""
        return self.model_dump(mode="json", exclude={"service", "sources"})
