"""The private and experimental JAX features in use, and which of them have failed.

Each has a fallback that uses JAX's public interface alone. Importing this module imports no JAX.
"""

from collections.abc import Callable
from enum import Enum
from typing import TypeVar

THREAD_PREFIX = "tf_XLA"
"""How the names of XLA's threads begin. Nothing public tells whether they have started."""

Result = TypeVar("Result")


class JaxFeature(Enum):
    """The value says what doing without it costs."""

    CLIENT = "each call wakes another thread, and a forked worker cannot predict"
    SINGLE_KERNEL = "events take up to twenty times as long, and rounding changes the scores"
    RESERVED_MEMORY = "tables take their whole capacity in memory, and are slower to read"
    SERIALIZATION = "each process traces its programs again"
    SPARSE = "the paper's profile model trains several times more slowly"


failures: dict[JaxFeature, str] = {}
"""Why each feature that this process does without has failed. The caller reports them."""


def with_fallback(
    feature: JaxFeature, use: Callable[[], Result], fallback: Callable[[], Result]
) -> Result:
    """Return `use()`, or `fallback()` if this JAX lacks the feature or has changed it."""
    from jax.errors import JaxRuntimeError

    try:
        return use()
    except (ImportError, AttributeError, TypeError, ValueError, JaxRuntimeError) as error:
        result = fallback()  # if this fails too, the feature is not to blame
        failures.setdefault(feature, f"{type(error).__name__}: {error}")
        return result
