"""What a process tells of itself, whatever its role."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import version

from prometheus_client import CollectorRegistry

from trustream.observe.endpoint import serving
from trustream.observe.metrics import ProcessMetrics
from trustream.service.pulse import Pulse
from trustream.settings.service import ServiceConfig

logger = logging.getLogger(__name__)


def probed(
    role: str,
    config: ServiceConfig,
    pulse: Pulse,
    registry: CollectorRegistry,
    pid: Callable[[], int | str] = lambda: "self",
) -> AbstractContextManager[None]:
    """Serve the role's metrics and the probes, if there is a port for them."""
    release = version("trustream")
    logger.info("Starting trustream %s on the topics %s.*", release, config.prefix)
    if not config.metrics_port:
        return nullcontext()
    metrics = ProcessMetrics(role, release, pid)
    metrics.ready.set_function(lambda: pulse.ready)
    metrics.silence.set_function(pulse.silence)
    metrics.snapshot_every.set(config.snapshot_every)
    metrics.refresh_every.set(config.refresh_every)
    registry.register(metrics.registry)
    probes = {"/healthz": pulse.why_stuck, "/readyz": pulse.why_unready}
    return serving(config.metrics_host, config.metrics_port, registry, probes)
