"""The disk cache of compiled programs, and warnings about JAX features that have failed."""

import functools
import hashlib
import os
import secrets
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import trustream_core
from trustream_core.runtime.fallbacks import failures

if TYPE_CHECKING:
    from jax.stages import Compiled

    from trustream_core.runtime.programs import Make

CACHE_BYTES = 128 << 20


def use_cache() -> None:
    """Keep compiled programs on disk. For our own commands, as it changes JAX's settings."""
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
            evict(folder)
        if not _jax_cache():
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)


def kept(folder: Path, description: str, make: "Make") -> "Compiled":
    """Load a program from `folder`, or compile it and store it there.

    JAX's own cache finds a program only after tracing it, which takes the engine a second.
    """
    from trustream_core.runtime.programs import deserialize, serialize

    build = _build()
    if failures:  # a program that was compiled without a feature must not outlive the warning
        return make("")
    path = folder / f"{_digest(description.encode(), build).decode()}.program"
    with suppress(OSError):
        checksum, _, code = path.read_bytes().partition(b"\n")
        # The checksum fails if the file is damaged, or is still being written.
        if checksum == _digest(code) and (loaded := deserialize(code)):
            return loaded
    # Under a name that JAX's cache cannot have: a program from there is stored without its code.
    program = make(suffix := f"_{secrets.token_hex(8)}")
    with suppress(OSError):
        if (stored := serialize(program)) and not failures:
            path.write_bytes(b"\n".join([_digest(stored), stored]))
        # JAX has cached it too, under that name, which nobody will ask for again.
        for unused in Path(_jax_cache() or folder).glob(f"*{suffix}-*"):
            unused.unlink()
    return program


def evict(folder: Path) -> None:
    """Delete the least recently used files, ours and JAX's, beyond `CACHE_BYTES`.

    It needs no lock: a file is read in one piece, and a process that misses one compiles it again.
    """
    files = []
    for entry in os.scandir(folder):
        with suppress(OSError):  # another process has deleted it
            status = entry.stat()
            files.append((max(status.st_atime, status.st_mtime), status.st_size, entry.path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > CACHE_BYTES:
            with suppress(OSError):
                Path(path).unlink()


def warn_of_fallbacks() -> None:
    """Warn of each JAX feature that this process does without. Python shows each warning once."""
    import jax

    for feature, reason in list(failures.items()):
        warnings.warn(
            f"trustream cannot use a feature of JAX {jax.__version__} ({reason}), so"
            f" {feature.value}. The JAX in trustream's requirements.lock has it.",
            RuntimeWarning,
            stacklevel=1,
        )


def _jax_cache() -> str | None:
    import jax

    return jax.config.jax_compilation_cache_dir  # type: ignore[attr-defined]


@functools.cache
def _build() -> bytes:
    """Digest all else that a program depends on: the source, libraries, their flags and the CPU."""
    import optax

    from trustream_core.runtime.programs import target

    sources = sorted(Path(trustream_core.__file__).parent.rglob("*.py"))
    flags = sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "XLA_")))
    rest = target(), optax.__version__, flags
    return _digest(*map(Path.read_bytes, sources), repr(rest).encode())


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).hexdigest().encode()
