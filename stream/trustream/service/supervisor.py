"""Runs one process of the service: its role, its probes, and under `all` its children."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from importlib.metadata import version
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry

from trustream.compilation import use_cache
from trustream.errors import TrustreamError
from trustream.observe.endpoint import serving
from trustream.observe.logs import log_as
from trustream.observe.metrics import ChildMetrics, ProcessMetrics, RefreshMetrics
from trustream.service.child import RELAY_SECONDS, Child, relay
from trustream.service.health import Health
from trustream.service.options import RunOptions
from trustream.service.refresher.role import Refresher
from trustream.settings.schema import ServiceConfig
from trustream.web.endpoint import Endpoint

if TYPE_CHECKING:
    from trustream.service.learner.role import Learner
    from trustream.service.server import Server

logger = logging.getLogger(__name__)


def run(role: str, options: RunOptions) -> None:
    """Run until a signal, or until going on would not be safe. Ends the process."""
    with _process(role, options) as health:
        if role == "refresher":
            _supervise_refresher(options, health)
        else:
            _work(role, options, health)


def _work(role: str, options: RunOptions, health: Health) -> None:
    worker = _worker(role, options, health)
    registry = worker.metrics.registry
    children = _children(options, health, registry) if role == "all" else []
    with probed(role, options.settings().service, health, registry), ExitStack() as stack:
        for child in children:
            stack.enter_context(child.running(registry))
        worker.run()


def _supervise_refresher(options: RunOptions, health: Health) -> None:
    """Run the refresher as a child, because only another process can end a hung training."""
    metrics = ChildMetrics()
    child = _child("refresher", options, metrics, alone=True)
    health.conditions.append(child.why_unready)
    health.ready = True

    def wait() -> None:
        time.sleep(RELAY_SECONDS)
        if child.failure:  # it has logged the cause
            os._exit(child.failure)

    config, registry = options.settings().service, metrics.registry
    with (
        probed("refresher", config, health, registry, lambda: child.pid or "self"),
        child.running(registry),
    ):
        health.run_with_retries(wait)


def _worker(role: str, options: RunOptions, health: Health) -> "Refresher | Learner | Server":
    if role == "refresher":
        return Refresher(options, health)
    # A refresher loads JAX only when it trains.
    from trustream.service.learner.role import Learner
    from trustream.service.server import Server

    use_cache()
    return Server(options, health) if role == "server" else Learner(options, health)


@contextmanager
def _process(role: str, options: RunOptions) -> Iterator[Health]:
    """Set up logging and signals, and exit at the end with a status for the cause.

    It does not wait for threads, because training cannot be interrupted.
    """
    log_as("text", role)  # until the settings are known to be good
    health, status = Health(), 0
    health.stop_on_signals()
    try:
        log_as(options.settings().service.log_format, role)
        yield health
    except TrustreamError as error:
        logger.error("Stopping: %s", error)
        status = error.exit_status
    except Exception:
        logger.exception("Stopping on an unexpected error. A restart goes on from the last commit.")
        status = 1
    sys.stderr.flush()
    os._exit(status)


def _children(options: RunOptions, health: Health, registry: CollectorRegistry) -> list[Child]:
    metrics = ChildMetrics()
    children = [_child("refresher", options, metrics)]
    if endpoint := Endpoint.of(options.settings().service):
        endpoint.listen().close()  # a port in use stops the service, and not just its server
        children.append(server := _child("server", options, metrics))
        health.conditions.append(server.why_unready)
    registry.register(metrics.registry)
    return children


def _child(role: str, options: RunOptions, metrics: ChildMetrics, *, alone: bool = False) -> Child:
    idle = RefreshMetrics().registry.collect() if role == "refresher" else ()
    main = partial(_run_child, role, options, 19 if role == "refresher" and not alone else 0)
    return Child(role, main, metrics.restarts.labels(role), idle, essential=alone)


def _run_child(role: str, options: RunOptions, niceness: int, parent: Connection) -> None:
    os.nice(niceness)
    with _process(role, options) as health:
        worker = _worker(role, options, health)
        relay(parent, worker.metrics.registry, health)
        worker.run()


def probed(
    role: str,
    config: ServiceConfig,
    health: Health,
    registry: CollectorRegistry,
    pid: Callable[[], int | str] = lambda: "self",
) -> AbstractContextManager[None]:
    """Serve the role's metrics and the probes, if there is a port for them."""
    release = version("trustream")
    logger.info("Starting trustream %s on the topics %s.*", release, config.prefix)
    if not config.metrics_port:
        return nullcontext()
    metrics = ProcessMetrics(role, release, pid)
    metrics.ready.set_function(lambda: health.ready)
    metrics.silence.set_function(health.silence)
    metrics.snapshot_every.set(config.snapshot_every)
    metrics.refresh_every.set(config.refresh_every)
    registry.register(metrics.registry)
    probes = {"/healthz": health.why_stuck, "/readyz": health.why_unready}
    return serving(config.metrics_host, config.metrics_port, registry, probes)
