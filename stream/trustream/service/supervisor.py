"""One process of the service: its role, its probes, and under `all` the other roles beside it."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

from trustream.compilation import use_cache
from trustream.errors import TrustreamError
from trustream.observe.logs import log_as
from trustream.observe.metrics import RefreshMetrics
from trustream.service.child import Child, relay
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
    with _process(role, plan) as pulse, ExitStack() as stack:
        config = plan.settings().service
        children = _children(plan, pulse) if role == "all" else []
        worker = _worker(role, plan, pulse)
        stack.enter_context(probed(role, config, pulse, worker.metrics.registry))
        for child in children:
            stack.enter_context(child.running(worker.metrics.registry))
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


def _children(plan: Plan, pulse: Pulse) -> list[Child]:
    idle = RefreshMetrics().registry.collect()
    children = [Child("refresher", partial(_run_child, "refresher", plan), idle)]
    if endpoint := Endpoint.of(plan.settings().service):
        endpoint.listen().close()  # a port in use stops the service, and not just its server
        children.append(server := Child("server", partial(_run_child, "server", plan)))
        pulse.conditions.append(server.why_unready)
    return children


def _run_child(role: str, plan: Plan, parent: Connection) -> None:
    if role == "refresher":
        os.nice(19)
    with _process(role, plan) as pulse:
        worker = _worker(role, plan, pulse)
        relay(parent, worker.metrics.registry, pulse)
        worker.run()
