"""Stages that run side by side, and tell how far they are. JAX and polars release the GIL.

A lock for callers' threads, and clear errors where a fork has left threads behind.

polars and JAX start their thread pools on first use. A forked process has none of those threads,
cannot start them again, and would wait for them for ever.
"""

import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import ParamSpec, TypeVar
from weakref import WeakSet

from trustream.errors import UsageError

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


THREAD_NAMES = {"polars": re.compile(r"polars-\d|async-executor"), "JAX": re.compile("tf_XLA")}
WAY_OUT = (
    'Start workers with multiprocessing.get_context("spawn"), or load the model in each worker of a'
    " parent that has used neither polars nor JAX (gunicorn without --preload). A model also goes"
    " on predicting in a forked worker if it made one prediction before the fork."
)

lost_pools: set[str] = set()
"""The libraries whose threads were started before this process was forked."""
_started_pools: set[str] = set()
_locks: WeakSet["Lock"] = WeakSet()


class Lock:
    """Reentrant. If another thread held it at a fork, the child gets an error, and no wait."""

    def __init__(self) -> None:
        self._lock, self._is_abandoned = threading.RLock(), False
        _locks.add(self)

    def held(self) -> AbstractContextManager[bool]:
        """For a `with`. Ctrl-C could leave a lock held that was taken and released in Python."""
        if self._is_abandoned:
            raise UsageError(
                f"another thread was using this model when this process was forked. {WAY_OUT}"
            )
        return self._lock


def require_pools(*libraries: str) -> None:
    """Raise if a fork has taken the threads of one of these, or by default of either."""
    if lost := lost_pools.intersection(libraries or THREAD_NAMES):
        raise _lost(lost)


@contextmanager
def without_compiling() -> Iterator[None]:
    """Run only programs that JAX has compiled already, which need none of its threads."""
    import jax

    try:
        with jax.no_tracing(True):
            yield
    except RuntimeError as error:
        if "no_tracing" in str(error):
            raise _lost({"JAX"}) from None
        raise


def _lost(libraries: set[str]) -> UsageError:
    return UsageError(
        f"this process was forked after {' and '.join(sorted(libraries))} had started threads,"
        f" which this call needs and a fork does not copy. {WAY_OUT}"
    )


def _before_fork() -> None:
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # it has just ended
            name = (thread / "comm").read_text(errors="replace")
            _started_pools.update(each for each in THREAD_NAMES if THREAD_NAMES[each].match(name))


def _in_child() -> None:
    lost_pools.update(_started_pools)
    for each in _locks:
        if each._lock.acquire(blocking=False):
            each._lock.release()
        else:
            each._is_abandoned = True


os.register_at_fork(before=_before_fork, after_in_child=_in_child)
