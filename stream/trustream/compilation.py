"""Caches on disk, which spare each later process the compilation of the same programs."""

import functools
import hashlib
import os
import pickle
import secrets
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import trustream_core

if TYPE_CHECKING:
    from jax.stages import Compiled

    from trustream_core.runtime.programs import Make


def use_cache() -> None:
    """For our own processes. A program that imports trustream keeps its own JAX settings."""
    import jax

    from trustream_core.runtime import programs

    # A container's user may have no home, or one that is read-only.
    with suppress(OSError, RuntimeError):
        folder = Path(
            os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "trustream", "jax"
        )
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            programs.cache = functools.partial(kept, folder)
        if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)


def kept(folder: Path, description: str, make: "Make") -> "Compiled":
    """JAX's own cache finds a program only after tracing it, which takes the engine a second."""
    from jax.experimental.serialize_executable import deserialize_and_load, serialize

    from trustream_core.runtime.allocation import cpu

    device: Any = next(iter(cpu().device_set))
    path = folder / f"{_digest(description.encode(), _build()).decode()}.program"
    with suppress(OSError):
        checksum, _, stored = path.read_bytes().partition(b"\n")
        if checksum == _digest(stored):  # or else it is damaged, or is still being written
            code, takes, gives = pickle.loads(stored)
            return deserialize_and_load(code, takes, gives, device.client, [device])
    # Under a name that JAX's cache cannot have: a program from there is stored without its code.
    program = make(f"_{secrets.token_hex(8)}")
    stored = pickle.dumps(serialize(program))
    with suppress(OSError):
        path.write_bytes(b"\n".join([_digest(stored), stored]))
    return program


@functools.cache
def _build() -> bytes:
    """All else that a program depends on: the source, the libraries, their flags and the CPU."""
    import jax
    import jaxlib.version
    import optax
    from jaxlib.xla_client import get_topology_for_devices

    from trustream_core.runtime.allocation import cpu

    sources = sorted(Path(trustream_core.__file__).parent.rglob("*.py"))
    flags = sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "XLA_")))
    processor = get_topology_for_devices(list(cpu().device_set)).fingerprint()
    rest = jax.__version__, jaxlib.version.__version__, optax.__version__, flags, processor
    return _digest(*map(Path.read_bytes, sources), repr(rest).encode())


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).hexdigest().encode()
