"""Runs a role in a child process, where it can neither hold the learner's GIL nor crash it."""

import logging
import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import NamedTuple

from prometheus_client import CollectorRegistry, Counter
from prometheus_client.core import Metric

from trustream.errors import TrustreamError
from trustream.service.health import STALLED_SECONDS, STUCK_SECONDS, Every, Health

FIRST_RESTART_SECONDS = 2
LONGEST_RESTART_SECONDS = 60
"""Short, because no tombstone is written while the refresher is down."""
STABLE_SECONDS = 600
"""A child that has run this long is restarted without back-off."""
FROZEN_SECONDS = 60
"""A child that has said nothing for this long is killed."""
KILL_MEMORY_SECONDS = 86_400
"""For this long after a kill, the limits are doubled, in case the child was only slow."""
RELAY_SECONDS = 0.25
METRICS_SECONDS = 1
"""Collecting them holds up look-ups."""
SILENT_SECONDS = 5
STOP_SECONDS = 15

logger = logging.getLogger(__name__)


class RestartError(TrustreamError):
    """A child asks for a new process."""

    exit_status = os.EX_TEMPFAIL


class ChildStatus(NamedTuple):
    families: list[Metric]
    trouble: str | None
    silence: float = 0.0
    """Since the child's loop last turned."""


class Child:
    """Runs `main` in a process, and restarts it if it dies or hangs.

    `main` is given a connection, which it must hand to `relay`.
    """

    def __init__(
        self,
        role: str,
        main: Callable[[Connection], None],
        restarts: Counter,
        idle: Iterable[Metric] = (),
        *,
        essential: bool = False,
    ) -> None:
        """`idle` are its metrics while it is not running.

        One that is `essential` is not restarted after an error of its own, which sets `failure`.
        """
        self.pid: int | None = None
        self.failure: int | None = None
        """The status with which it stopped for good."""
        self._role, self._main, self._idle = role, main, list(idle)
        self._restarts, self._essential = restarts, essential
        self._stopping = threading.Event()
        self._taken: set[str] = set()
        self._kills: list[float] = []
        self._is_hung = False
        self._note(ChildStatus(self._idle, "starting"))

    @contextmanager
    def running(self, registry: CollectorRegistry) -> Iterator[None]:
        """Keep the child running, and add to `registry` the metrics that only the child has."""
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
        families = {family.name: family for family in self._report.families}
        if self._is_hung:  # it no longer leads, but what it has counted stands
            families |= {family.name: family for family in self._idle if family.type == "gauge"}
        return [family for name, family in families.items() if name not in self._taken]

    def why_unready(self) -> str | None:
        is_silent = time.monotonic() - self._heard > SILENT_SECONDS
        trouble = self._report.trouble or ("silent" if is_silent else None)
        return trouble and f"the {self._role}: {trouble}"

    def _keep_running(self) -> None:
        failures = 0
        while True:
            started, status = time.monotonic(), self._run()
            if self._stopping.is_set():
                return
            if self._essential and status > 0 and status != RestartError.exit_status:
                self.failure = status
                return
            if time.monotonic() - started > STABLE_SECONDS:
                failures = 0
            pause = back_off(failures, FIRST_RESTART_SECONDS, LONGEST_RESTART_SECONDS)
            failures += 1
            if status:  # Ctrl-C reaches a child before its parent has stopped
                logger.error(
                    "The %s ended with status %d. Restarting it in %g s.", self._role, status, pause
                )
            if self._stopping.wait(pause):
                return
            self._restarts.inc()

    def _run(self) -> int:
        """Run one process to its end. Return its status, which is negative for a signal."""
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe(duplex=False)
        child = context.Process(target=self._main, args=(theirs,))
        try:
            with theirs:
                child.start()
        except OSError as error:  # a machine that is short of memory may refuse a process
            logger.error("The %s cannot be started: %s", self._role, error)
            return RestartError.exit_status
        self.pid = child.pid
        # Apart from the watching, because a child may freeze half-way through a message.
        listener = threading.Thread(target=self._listen, args=(ours,), name=f"{self._role}-reports")
        listener.start()
        self._watch(child)
        child.kill()
        child.join()
        listener.join()
        self._note(ChildStatus(self._idle, "starting again after it ended: see the log"))
        self._is_hung = False
        return child.exitcode or 0

    def _listen(self, connection: Connection) -> None:
        with connection, suppress(EOFError, OSError):
            while True:
                self._note(connection.recv())

    def _watch(self, child: BaseProcess) -> None:
        """Wait until the child has ended, or must be killed."""
        heard, frozen, stuck = self._heard, 0.0, 0.0
        self._kills = [at for at in self._kills if time.monotonic() - at < KILL_MEMORY_SECONDS]
        patience = 2 ** len(self._kills)
        while child.is_alive():
            if self._stopping.is_set():
                child.terminate()
                child.join(STOP_SECONDS)
                return
            child.join(RELAY_SECONDS)
            # Counted in waits, not by the clock, so a pause of the whole machine kills nothing.
            frozen = frozen + RELAY_SECONDS if heard == self._heard else 0
            stuck = stuck + RELAY_SECONDS if self._report.silence > SILENT_SECONDS else 0
            heard, self._is_hung = self._heard, max(frozen, stuck) >= STALLED_SECONDS
            if frozen >= patience * FROZEN_SECONDS or stuck >= patience * STUCK_SECONDS:
                logger.error(
                    "The %s has hung for %.0f s. Killing it.", self._role, max(frozen, stuck)
                )
                self._kills.append(time.monotonic())
                return

    def _note(self, report: ChildStatus) -> None:
        self._report, self._heard = report, time.monotonic()


def back_off(failures: int, first: float, longest: float) -> float:
    """Return `first`, doubled for each failure, up to `longest`."""
    return min(first * 2 ** min(failures, 32), longest)


def relay(parent: Connection, registry: CollectorRegistry, health: Health) -> None:
    """In the child: send status and metrics to the parent, and stop if the parent is gone."""

    def tell() -> None:
        metrics, told = Every(METRICS_SECONDS), None
        with suppress(OSError):
            while True:
                if (trouble := health.why_unready()) != told or metrics.is_due():
                    parent.send(
                        ChildStatus(list(registry.collect()), told := trouble, health.silence())
                    )
                time.sleep(RELAY_SECONDS)
        health.stopping = True

    threading.Thread(target=tell, name="relay", daemon=True).start()
