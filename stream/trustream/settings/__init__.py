"""Every setting, and where its value comes from."""

from trustream.settings.loading import load_settings, with_flags
from trustream.settings.schema import Preset, Settings

__all__ = ["Preset", "Settings", "load_settings", "with_flags"]
