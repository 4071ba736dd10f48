"""Background threads, a lock for callers' threads, and clear errors after a fork.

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
from trustream_core.runtime.fallbacks import THREAD_PREFIX, JaxFeature, failures

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

DEPTH = 3
"""Calls that may be unfinished, so that a stage need not stop when the next one pauses."""
THREAD_NAMES = {"polars": re.compile(r"polars-\d|async-executor"), "JAX": re.compile(THREAD_PREFIX)}
FORK_ADVICE = (
    'Start workers with multiprocessing.get_context("spawn"), or load the model in each worker of a'
    " parent that has used neither polars nor JAX (gunicorn without --preload). A model also goes"
    " on predicting in a forked worker if it made one prediction before the fork."
)

Progress = Callable[[str, float | None], None]
"""Called with what is being done, and the share of it that is over."""

lost_pools: set[str] = set()
"""The libraries whose threads were started before this process was forked."""
_started_pools: set[str] = set()
_locks: WeakSet["Lock"] = WeakSet()


def quiet(doing: str, share: float | None) -> None:
    """Show no progress."""


@contextmanager
def behind(consume: Callable[Arguments, None]) -> Iterator[Callable[Arguments, None]]:
    """Yield a function that queues calls of `consume` for another thread, `DEPTH` at most."""
    queued: deque[Future[None]] = deque()

    def submit(*arguments: Arguments.args, **named: Arguments.kwargs) -> None:
        if len(queued) >= DEPTH:
            queued.popleft().result()
        queued.append(pool.submit(consume, *arguments, **named))

    pool = ThreadPoolExecutor(1)
    try:
        yield submit
        while queued:
            queued.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def beside(work: Callable[[], Result]) -> Future[Result]:
    """Start `work` in a new thread. A pool's would be gone after a fork, or once main has ended."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run).start()
    return future


class Lock:
    """A reentrant lock around a model. It raises in a forked child that would wait for ever."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._refusal = ""
        _locks.add(self)

    def held(self) -> AbstractContextManager[bool]:
        """Return the lock for a `with`. Ctrl-C could leave it held if Python code released it."""
        if self._refusal:
            raise UsageError(self._refusal)
        return self._lock


def require_pools(*libraries: str) -> None:
    """Raise if a fork has lost the threads of one of these libraries, by default of either."""
    if lost := lost_pools.intersection(libraries or THREAD_NAMES):
        raise _lost(lost)


@contextmanager
def without_compiling() -> Iterator[None]:
    """Raise instead of compiling. Programs that are compiled already need no thread of JAX's."""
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
        f" which this call needs and a fork does not copy. {FORK_ADVICE}"
    )


def _before_fork() -> None:
    for thread in Path("/proc/self/task").glob("*"):
        with suppress(OSError):  # it has just ended
            name = (thread / "comm").read_text(errors="replace")
            _started_pools.update(each for each in THREAD_NAMES if THREAD_NAMES[each].match(name))


def _in_child() -> None:
    lost_pools.update(_started_pools)
    for each in _locks:
        if failures.keys() & {JaxFeature.CLIENT, JaxFeature.SINGLE_KERNEL}:
            # Without these, even a compiled program may wait for JAX's threads.
            each._refusal = str(_lost({"JAX"}))
        elif each._lock.acquire(blocking=False):
            each._lock.release()
        else:
            each._refusal = (
                f"another thread was using this model when this process was forked. {FORK_ADVICE}"
            )


os.register_at_fork(before=_before_fork, after_in_child=_in_child)
