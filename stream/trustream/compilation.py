"""JAX's persistent cache, which spares each later process the compilation of the same loops."""

import os
from contextlib import suppress
from pathlib import Path


def use_cache() -> None:
    """For our own processes. A program that imports trustream keeps its own JAX settings."""
    import jax

    if jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        return
    # A container's user may have no home, or one that is read-only.
    with suppress(OSError, RuntimeError):
        folder = Path(
            os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "trustream", "jax"
        )
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
