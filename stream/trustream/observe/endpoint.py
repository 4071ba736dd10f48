"""Serves the metrics that Prometheus scrapes, and the probes of an orchestrator."""

import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from trustream.errors import TrustreamError

Probe = Callable[[], str | None]
"""Says what is wrong, if anything."""


@contextmanager
def serving(
    host: str, port: int, registry: CollectorRegistry, probes: Mapping[str, Probe]
) -> Iterator[None]:
    """Serve /metrics, and at each probe's path a 200, or a 503 that gives the cause."""
    metrics = make_wsgi_app(registry)

    def app(request: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path == "/metrics":
            return metrics(request, respond)
        if path not in probes:
            status, body = "404 Not Found", f"try /metrics, {', '.join(probes)}"
        elif trouble := probes[path]():
            status, body = "503 Service Unavailable", trouble
        else:
            status, body = "200 OK", "ok"
        respond(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{body}\n".encode()]

    try:
        server = make_server(host, port, app, _Server6 if ":" in host else _Server, _QuietHandler)
    except OSError as error:
        raise TrustreamError(
            f"cannot serve metrics at {host}:{port}: {error.strerror}."
            " Change --metrics-port or service.metrics_host."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


class _Server(ThreadingWSGIServer):
    def handle_error(self, *_: Any, **__: Any) -> None:
        """A client that hangs up, or never speaks, is no news."""


class _Server6(_Server):
    address_family = socket.AF_INET6


class _QuietHandler(WSGIRequestHandler):
    timeout = 30

    def log_message(self, *_: Any, **__: Any) -> None:
        """Probes come every few seconds."""
