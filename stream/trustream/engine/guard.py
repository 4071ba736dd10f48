"""Keeps Ctrl-C and failures from leaving an engine in use with half of a step applied."""

import signal
import threading

# CPython's functions behind `signal`, whose enum wrappers would add a tenth to a single event.
from _signal import getsignal as get_handler  # type: ignore[import-not-found]
from _signal import signal as set_handler
from signal import SIGINT, default_int_handler
from types import FrameType

from trustream.errors import TrustreamError

if get_handler(SIGINT) != signal.getsignal(SIGINT):
    raise ImportError("this Python's _signal module is not the one behind its signal module")


class Guard:
    """A context for one step. Ctrl-C waits for its end, and no step begins after one has failed.

    An engine's parts agree only between steps, and a kernel consumes the tables that it is given.
    """

    def __init__(self) -> None:
        self._has_failed = self._defers = self._interrupted = False

    def check(self) -> None:
        """Raise if an earlier step failed."""
        if self._has_failed:
            raise TrustreamError(
                "an earlier call failed halfway, so this model must be loaded again"
            )

    def __enter__(self) -> None:
        self.check()
        is_main = threading.current_thread() is threading.main_thread()
        self._defers = is_main and get_handler(SIGINT) is default_int_handler
        self._interrupted = False
        if self._defers:
            set_handler(SIGINT, self._defer)

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._has_failed = failure is not None
        if self._defers:
            set_handler(SIGINT, default_int_handler)
        if self._interrupted:
            raise KeyboardInterrupt

    def _defer(self, _: int, __: FrameType | None) -> None:
        self._interrupted = True
