"""Every setting, and where its value comes from."""

from trustream.settings.schema import Preset, Settings
from trustream.settings.sources import load_settings, with_flags

__all__ = ["Preset", "Settings", "load_settings", "with_flags"]
