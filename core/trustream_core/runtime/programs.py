"""Functions that are compiled ahead of their calls, and their compiled programs as bytes."""

import pickle
import re
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import jax
from jax.stages import Compiled

from trustream_core.runtime.allocation import cpu
from trustream_core.runtime.fallbacks import JaxFeature, failures, with_fallback

SMALL_CALL = {"xla_cpu_small_call": "true", "inlineable": "false"}
KERNEL_OPTIONS = {
    # A single kernel cannot call the library that XLA hands products and sums to by default.
    "xla_cpu_experimental_ynn_fusion_type": "",
    # Waking another thread takes twenty times as long as the products in these loops.
    "xla_cpu_multi_thread_eigen": False,
}

Result = TypeVar("Result")
Make = Callable[[str], Compiled]
"""Compiles a program, with this suffix to its name."""

cache: Callable[[str, Make], Compiled] = lambda _, make: make("")  # noqa: E731
"""Returns the program that a text describes. A process may put in one that stores them."""


class Program(Generic[Result]):
    """`jax.jit` on our CPU. The first `static` arguments are settings, and the rest are arrays."""

    def __init__(self, function: Callable[..., Result], static: int) -> None:
        self._function, self._static = function, static
        self._compiled: dict[Any, Compiled] = {}

    def __call__(self, *arguments: Any) -> Result:
        # The caller may refill a NumPy argument, which an asynchronous client would still read.
        return jax.block_until_ready(self.compiled(*arguments)(*arguments[self._static :]))

    def compiled(self, *arguments: Any) -> Compiled:
        """Return the program for these settings and shapes. It takes the arrays alone."""
        settings, arrays = arguments[: self._static], arguments[self._static :]
        key = (*settings, *(leaf.shape for leaf in jax.tree.leaves(arrays)))
        if key not in self._compiled:
            name = self._function.__name__
            description = repr((self._function.__module__, name, *key))
            self._compiled[key] = cache(description, lambda end: self._make(name + end, arguments))
        return self._compiled[key]

    def _make(self, name: str, arguments: tuple[Any, ...]) -> Compiled:
        return self._jit(self._function, name).lower(*arguments).compile()

    def _jit(self, function: Callable[..., Result], name: str, **options: Any) -> Any:
        def named(*arguments: Any) -> Result:
            return function(*arguments)

        named.__name__ = name
        return jax.jit(named, static_argnums=range(self._static), out_shardings=cpu(), **options)


class Kernel(Program[Result]):
    """A loop that is compiled into one function, and updates its first array argument in place.

    XLA's CPU runtime dispatches each operation of a loop body by itself, which takes longer than
    the arithmetic. A call marked as small is compiled into a single function instead. XLA has a
    flag with the same effect, but it is process-wide and too late once JAX has started.
    """

    def _make(self, name: str, arguments: tuple[Any, ...]) -> Compiled:
        def build(function: Callable[..., Result], options: dict[str, Any] | None) -> Compiled:
            jitted = self._jit(function, name, donate_argnums=self._static)
            return jitted.lower(*arguments).compile(options)

        program = with_fallback(
            JaxFeature.SINGLE_KERNEL,
            lambda: build(self._as_small_call(), KERNEL_OPTIONS),
            lambda: build(self._function, None),
        )
        # XLA may ignore the mark without a word. Only the machine code's symbols show it.
        code = serialize(program)
        if code and not re.search(rb"whole_loop[\w.]*_kernel", code):
            failures.setdefault(JaxFeature.SINGLE_KERNEL, "XLA did not make one function of a loop")
        return program

    def _as_small_call(self) -> Callable[..., Result]:
        from jax.experimental.xla_metadata import set_xla_metadata

        def whole_loop(*arguments: Any) -> Result:
            # Left in force, the mark would keep each nested call from being fused.
            with set_xla_metadata(**dict.fromkeys(SMALL_CALL)):
                return self._function(*arguments)

        def marked(*arguments: Any) -> Result:
            with set_xla_metadata(**SMALL_CALL):
                return jax.jit(whole_loop, static_argnums=range(self._static))(*arguments)

        return marked


def serialize(program: Compiled) -> bytes | None:
    """Return a program as bytes, or None if this JAX cannot."""

    def dump() -> bytes:
        from jax.experimental import serialize_executable

        return pickle.dumps(serialize_executable.serialize(program))

    return with_fallback(JaxFeature.SERIALIZATION, dump, lambda: None)


def deserialize(code: bytes) -> Compiled | None:
    """Load what `serialize` gave for the same `target`, or return None if this JAX cannot."""

    def load() -> Compiled:
        from jax.experimental.serialize_executable import deserialize_and_load

        devices: list[Any] = list(cpu().device_set)
        executable, takes, gives = pickle.loads(code)
        return deserialize_and_load(executable, takes, gives, devices[0].client, devices)

    return with_fallback(JaxFeature.SERIALIZATION, load, lambda: None)


def target() -> str | None:
    """Describe the compiler and the processor, or return None if this JAX cannot."""

    def describe() -> str:
        from jaxlib.version import __version__
        from jaxlib.xla_client import get_topology_for_devices

        processor = get_topology_for_devices(list(cpu().device_set)).fingerprint()
        return repr((jax.__version__, __version__, processor))

    return with_fallback(JaxFeature.SERIALIZATION, describe, lambda: None)
