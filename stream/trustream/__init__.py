"""Online trust prediction and interest profiles for social platforms.

`replay` takes a log or a data frame through the models, and `load` opens a saved state.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import trustream.threads  # noqa: F401 - it must see every fork from now on
from trustream.errors import TrustreamError, UsageError

if TYPE_CHECKING:
    from trustream.model import Model, load
    from trustream.replayer import Result, replay

__all__ = ["Model", "Result", "TrustreamError", "UsageError", "load", "replay"]

# Loaded on first use, so that the command line and the consumers of our topics start quickly.
_MODULES = {"Model": "model", "load": "model", "Result": "replayer", "replay": "replayer"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
