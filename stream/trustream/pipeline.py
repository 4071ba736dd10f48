"""Stages that run side by side, and tell how far they are. JAX and polars release the GIL."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Thread
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

DEPTH = 3
"""Calls that may be unfinished, so that a stage need not stop when the next one pauses."""

Progress = Callable[[str, float | None], None]
"""Told what is being done, and which share of it is over."""


def quiet(doing: str, share: float | None) -> None:
    """The `Progress` that shows nothing."""


@contextmanager
def behind(consume: Callable[Arguments, None]) -> Iterator[Callable[Arguments, None]]:
    """A function that queues calls of `consume` for another thread, and waits if it is behind."""
    queued: deque[Future[None]] = deque()

    def hand_over(*arguments: Arguments.args, **named: Arguments.kwargs) -> None:
        if len(queued) >= DEPTH:
            queued.popleft().result()
        queued.append(pool.submit(consume, *arguments, **named))

    pool = ThreadPoolExecutor(1)
    try:
        yield hand_over
        while queued:
            queued.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def beside(work: Callable[[], Result]) -> Future[Result]:
    """In a new thread. A pool's would be gone after a fork, and once the main thread has ended."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run).start()
    return future
