"""The options of `trustream run`, in a form that can be passed to a child process."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trustream.errors import UsageError
from trustream.settings import Settings, load_settings
from trustream.settings.schema import ServiceConfig
from trustream.snapshots.store import SnapshotStore


@dataclass(frozen=True)
class RunOptions:
    overrides: dict[str, Any] = field(default_factory=dict)
    config: Path | None = None
    associations: list[list[str]] = field(default_factory=list)
    init_from: str | None = None
    """A state with which a new history begins."""
    start_at: str | float | None = None
    """Where a new history begins to read: `earliest`, `latest` or epoch seconds."""
    skip_lost_input: bool = False

    def settings(self, stored: dict[str, Any] | None = None) -> Settings:
        """Load the settings. A model setting that the operator did not name stays as `stored`."""
        return load_settings(self.overrides, self.config, stored)


def store_of(config: ServiceConfig, name: str) -> SnapshotStore:
    """Open the states of one kind in `--state`: `snapshot`, `refresh` or `training`."""
    if not config.state:
        raise UsageError("say where the snapshots are kept, with --state DIR")
    return SnapshotStore(config.state, name)
