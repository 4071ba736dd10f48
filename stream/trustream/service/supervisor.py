"""One process of the service: its role, its probes, and under `all` a refresher beside it."""

import logging
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry

from trustream.compilation import use_cache
from trustream.errors import TrustreamError
from trustream.observe.logs import log_as
from trustream.observe.metrics import Relayed
from trustream.service.plan import Plan
from trustream.service.probes import probed
from trustream.service.pulse import Pulse
from trustream.service.refresher import Refresher

if TYPE_CHECKING:
    from trustream.service.learner import Learner
    from trustream.service.server import Server

RESTART_SECONDS = 5
RELAY_SECONDS = 0.25
STOP_SECONDS = 15

logger = logging.getLogger(__name__)


def run(role: str, plan: Plan) -> None:
    """Run until a signal, or until going on would not be safe. Ends the process."""
    with _process(role, plan) as pulse, ExitStack() as stack:
        config = plan.settings().service
        worker = _worker(role, plan, pulse)
        stack.enter_context(probed(role, config, pulse, worker.metrics.registry))
        if role == "all":
            stack.enter_context(_refresher_beside(plan, worker.metrics.registry))
        worker.run()


def _worker(role: str, plan: Plan, pulse: Pulse) -> "Refresher | Learner | Server":
    if role == "refresher":
        return Refresher(plan, pulse)
    # A refresher loads JAX only when it trains.
    from trustream.service.learner import Learner
    from trustream.service.server import Server

    use_cache()
    return Server(plan, pulse) if role == "server" else Learner(plan, pulse)


@contextmanager
def _process(role: str, plan: Plan) -> Iterator[Pulse]:
    """Ends the process without waiting for threads, because training cannot be interrupted."""
    log_as("text", role)  # until the settings are known to be good
    pulse, status = Pulse(), 0
    pulse.stop_on_signals()
    try:
        log_as(plan.settings().service.log_format, role)
        yield pulse
    except TrustreamError as error:
        logger.error("Stopping: %s", error)
        status = error.exit_status
    except Exception:
        logger.exception("Stopping on an unexpected error. A restart goes on from the last commit.")
        status = 1
    sys.stderr.flush()
    os._exit(status)


@contextmanager
def _refresher_beside(plan: Plan, registry: CollectorRegistry) -> Iterator[None]:
    """In a process of its own, it can neither hold the learner's GIL nor take it down."""
    context, relayed, done = multiprocessing.get_context("spawn"), Relayed(), threading.Event()
    registry.register(relayed)

    def keep_running() -> None:
        while not done.is_set():
            ours, theirs = context.Pipe(duplex=False)
            child = context.Process(target=_refresh_and_relay, args=(plan, theirs))
            child.start()
            theirs.close()
            with ours, suppress(EOFError, OSError):
                while not done.is_set():
                    if ours.poll(RELAY_SECONDS):
                        relayed.families = ours.recv()
                child.terminate()
                child.join(STOP_SECONDS)
            child.kill()
            child.join()
            relayed.families = []
            if not done.wait(RESTART_SECONDS):
                logger.error("The refresher ended with status %s. Restarting it.", child.exitcode)

    keeper = threading.Thread(target=keep_running, name="refresher")
    keeper.start()
    try:
        yield
    finally:
        done.set()
        keeper.join()


def _refresh_and_relay(plan: Plan, parent: Connection) -> None:
    os.nice(10)
    with _process("refresher", plan) as pulse:
        refresher = Refresher(plan, pulse)

        def relay() -> None:
            with suppress(OSError):
                while True:
                    parent.send(list(refresher.metrics.registry.collect()))
                    time.sleep(RELAY_SECONDS)
            pulse.stopping = True  # the learner was killed

        threading.Thread(target=relay, name="relay", daemon=True).start()
        refresher.run()
