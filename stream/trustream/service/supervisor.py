"""One process of the service: its role, its probes, and under `all` the other roles beside it."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry

from trustream.compilation import use_cache
from trustream.errors import TrustreamError
from trustream.observe.logs import log_as
from trustream.observe.metrics import ChildMetrics, RefreshMetrics
from trustream.service.child import RELAY_SECONDS, Child, relay
from trustream.service.plan import Plan
from trustream.service.probes import probed
from trustream.service.pulse import Pulse
from trustream.service.refresher import Refresher
from trustream.web.endpoint import Endpoint

if TYPE_CHECKING:
    from trustream.service.learner import Learner
    from trustream.service.server import Server

logger = logging.getLogger(__name__)


def run(role: str, plan: Plan) -> None:
    """Run until a signal, or until going on would not be safe. Ends the process."""
    with _process(role, plan) as pulse:
        if role == "refresher":
            _supervise_refresher(plan, pulse)
        else:
            _work(role, plan, pulse)


def _work(role: str, plan: Plan, pulse: Pulse) -> None:
    worker = _worker(role, plan, pulse)
    registry = worker.metrics.registry
    children = _children(plan, pulse, registry) if role == "all" else []
    with probed(role, plan.settings().service, pulse, registry), ExitStack() as stack:
        for child in children:
            stack.enter_context(child.running(registry))
        worker.run()


def _supervise_refresher(plan: Plan, pulse: Pulse) -> None:
    """Even alone it works in a child, because only another process can end a hung training."""
    metrics = ChildMetrics()
    child = _child("refresher", plan, metrics, alone=True)
    pulse.conditions.append(child.why_unready)
    pulse.ready = True

    def wait() -> None:
        time.sleep(RELAY_SECONDS)
        if child.failure:  # it has logged the cause
            os._exit(child.failure)

    config, registry = plan.settings().service, metrics.registry
    with (
        probed("refresher", config, pulse, registry, lambda: child.pid or "self"),
        child.running(registry),
    ):
        pulse.persist(wait)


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


def _children(plan: Plan, pulse: Pulse, registry: CollectorRegistry) -> list[Child]:
    metrics = ChildMetrics()
    children = [_child("refresher", plan, metrics)]
    if endpoint := Endpoint.of(plan.settings().service):
        endpoint.listen().close()  # a port in use stops the service, and not just its server
        children.append(server := _child("server", plan, metrics))
        pulse.conditions.append(server.why_unready)
    registry.register(metrics.registry)
    return children


def _child(role: str, plan: Plan, metrics: ChildMetrics, *, alone: bool = False) -> Child:
    idle = RefreshMetrics().registry.collect() if role == "refresher" else ()
    main = partial(_run_child, role, plan, 19 if role == "refresher" and not alone else 0)
    return Child(role, main, metrics.restarts.labels(role), idle, essential=alone)


def _run_child(role: str, plan: Plan, niceness: int, parent: Connection) -> None:
    os.nice(niceness)
    with _process(role, plan) as pulse:
        worker = _worker(role, plan, pulse)
        relay(parent, worker.metrics.registry, pulse)
        worker.run()
