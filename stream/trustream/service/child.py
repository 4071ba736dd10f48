"""A role in a process of its own, where it can neither hold the learner's GIL nor take it down."""

import logging
import multiprocessing
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection

from prometheus_client import CollectorRegistry
from prometheus_client.core import Metric

from trustream.service.pulse import Pulse
from trustream.service.timer import Every

RESTART_SECONDS = 5
RELAY_SECONDS = 0.25
METRICS_SECONDS = 1
"""Collecting them holds up look-ups."""
SILENT_SECONDS = 5
STOP_SECONDS = 15

logger = logging.getLogger(__name__)


class Child:
    """Restarted if it dies. `main` is given a connection, which it must hand to `relay`."""

    def __init__(
        self, role: str, main: Callable[[Connection], None], idle: Iterable[Metric] = ()
    ) -> None:
        """`idle` are its metrics while it is not running."""
        self._role, self._main, self._idle = role, main, list(idle)
        self._stopping = threading.Event()
        self._taken: set[str] = set()
        self._note(self._idle, "starting")

    @contextmanager
    def running(self, registry: CollectorRegistry) -> Iterator[None]:
        """Adds to `registry` those of the child's metrics that it does not have itself."""
        self._taken = {family.name for family in registry.collect()}
        registry.register(self)
        keeper = threading.Thread(target=self._keep_running, name=self._role)
        keeper.start()
        try:
            yield
        finally:
            self._stopping.set()
            keeper.join()

    def collect(self) -> list[Metric]:
        return [family for family in self._families if family.name not in self._taken]

    def why_unready(self) -> str | None:
        is_silent = time.monotonic() - self._heard > SILENT_SECONDS
        trouble = self._trouble or ("silent" if is_silent else None)
        return trouble and f"the {self._role}: {trouble}"

    def _keep_running(self) -> None:
        context, stopping = multiprocessing.get_context("spawn"), self._stopping
        while not stopping.is_set():
            ours, theirs = context.Pipe(duplex=False)
            child = context.Process(target=self._main, args=(theirs,))
            child.start()
            theirs.close()
            with ours, suppress(EOFError, OSError):
                while not stopping.is_set():
                    if ours.poll(RELAY_SECONDS):
                        self._note(*ours.recv())
                child.terminate()
                child.join(STOP_SECONDS)
            self._note(self._idle, "starting again after it ended: see the log")
            child.kill()
            child.join()
            if not stopping.wait(RESTART_SECONDS):
                logger.error(
                    "The %s ended with status %s. Restarting it.", self._role, child.exitcode
                )

    def _note(self, families: list[Metric], trouble: str | None) -> None:
        self._families, self._trouble, self._heard = families, trouble, time.monotonic()


def relay(parent: Connection, registry: CollectorRegistry, pulse: Pulse) -> None:
    """In the child: keep telling the parent how it is, and stop if the parent was killed."""

    def tell() -> None:
        metrics, told = Every(METRICS_SECONDS), None
        with suppress(OSError):
            while True:
                if (trouble := pulse.why_unready()) != told or metrics.is_due():
                    parent.send((list(registry.collect()), told := trouble))
                time.sleep(RELAY_SECONDS)
        pulse.stopping = True

    threading.Thread(target=tell, name="relay", daemon=True).start()
