"""Functions that are compiled ahead of their calls, so that the program can be held or kept."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import jax
from jax.stages import Compiled

from trustream_core.runtime.allocation import cpu

Result = TypeVar("Result")
Make = Callable[[str], Compiled]
"""Compiles a program, with this ending to its name."""

cache: Callable[[str, Make], Compiled] = lambda _, make: make("")  # noqa: E731
"""Gives the program that a text describes. A process may put in one that keeps them."""


class Program(Generic[Result]):
    """`jax.jit` on our CPU. The first `static` arguments are settings, and the rest are arrays."""

    def __init__(self, function: Callable[..., Result], static: int, **options: Any) -> None:
        self._function, self._static, self._options = function, static, options
        self._compiled: dict[Any, Compiled] = {}

    def __call__(self, *arguments: Any) -> Result:
        return self.compiled(*arguments)(*arguments[self._static :])

    def compiled(self, *arguments: Any) -> Compiled:
        """The program for these settings and shapes. It takes the arrays alone."""
        settings, arrays = arguments[: self._static], arguments[self._static :]
        key = (*settings, *(leaf.shape for leaf in jax.tree.leaves(arrays)))
        if key not in self._compiled:
            description = repr((self._function.__module__, self._function.__name__, *key))
            self._compiled[key] = cache(description, lambda ending: self._make(ending, arguments))
        return self._compiled[key]

    def _make(self, ending: str, arguments: tuple[Any, ...]) -> Compiled:
        def named(*arguments: Any) -> Result:
            return self._function(*arguments)

        named.__name__ = self._function.__name__ + ending
        static = range(self._static)
        jitted = jax.jit(named, static_argnums=static, out_shardings=cpu(), **self._options)
        return jitted.lower(*arguments).compile()
