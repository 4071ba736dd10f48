"""Settings of the Kafka service. None of them changes what the models compute."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ServiceConfig:
    prefix: str = "trustream"
    """The start of every topic, group and transactional id."""
