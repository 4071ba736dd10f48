"""Keeps an engine whole: its parts agree only between steps, and a kernel consumes its tables."""

import threading

# The wrappers in `signal` would add a tenth to the time of a single event.
from _signal import SIGINT, default_int_handler, getsignal, signal  # type: ignore[import-not-found]
from types import FrameType

from trustream.errors import TrustreamError


class Guard:
    """Around a step. Ctrl-C waits for its end, and after any other failure no step may begin."""

    def __init__(self) -> None:
        self._is_torn = self._defers = self._interrupted = False

    def check(self) -> None:
        if self._is_torn:
            raise TrustreamError(
                "an earlier call failed halfway, so this model must be loaded again"
            )

    def __enter__(self) -> None:
        self.check()
        is_main = threading.current_thread() is threading.main_thread()
        self._defers, self._interrupted = (
            is_main and getsignal(SIGINT) is default_int_handler,
            False,
        )
        if self._defers:
            signal(SIGINT, self._defer)

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._is_torn = failure is not None
        if self._defers:
            signal(SIGINT, default_int_handler)
        if self._interrupted:
            raise KeyboardInterrupt

    def _defer(self, _: int, __: FrameType | None) -> None:
        self._interrupted = True
