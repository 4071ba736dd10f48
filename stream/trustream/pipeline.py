"""Stages that run side by side, and tell how far they are. JAX and polars release the GIL."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import ParamSpec

Arguments = ParamSpec("Arguments")

Progress = Callable[[str, float | None], None]
"""Told what is being done, and which share of it is over."""


def quiet(doing: str, share: float | None) -> None:
    """The `Progress` that shows nothing."""


@contextmanager
def behind(consume: Callable[Arguments, None]) -> Iterator[Callable[Arguments, None]]:
    """A function that calls `consume` in another thread, once the call before it is done."""
    working: list[Future[None]] = []

    def hand_over(*arguments: Arguments.args, **named: Arguments.kwargs) -> None:
        if working:
            working.pop().result()
        working.append(pool.submit(consume, *arguments, **named))

    with ThreadPoolExecutor(1) as pool:
        yield hand_over
        if working:
            working.pop().result()
