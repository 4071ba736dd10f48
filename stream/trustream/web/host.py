"""The HTTP server's thread, and what each request passes first: the token, the query, metrics."""

import hmac
import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl

import msgspec
import uvicorn
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Message, Receive, Send
from prometheus_client import Histogram

from trustream.lookups.answers import RefusalError
from trustream.lookups.served import Lookups
from trustream.observe.metrics import Metrics
from trustream.web.app import READY_PATH, application
from trustream.web.connection import (
    KEEP_ALIVE_SECONDS,
    MAX_HEAD_BYTES,
    HttpConnection,
    check_uvicorn,
)

STOP_SECONDS = 3
STATUSES = 200, 400, 401, 404, 405, 413, 500, 503
LATENCY_BOUNDS = 0.0005, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1


class LookupMetrics(Metrics):
    """Routes have fixed names, so no label holds user data."""

    def __init__(self, age: Callable[[], float]) -> None:
        super().__init__()
        self._gauge("lookup_age_seconds", "Since the as_of of the answers").set_function(age)
        self._requests = self._counter("lookups", "Requests answered", route=(), status=())
        self._seconds = Histogram(
            "trustream_lookup_seconds",
            "From a request's headers to the end of its answer",
            ["route"],
            registry=self.registry,
            buckets=LATENCY_BOUNDS,
        )

    def add_route(self, route: str) -> Callable[[int, float], None]:
        """Start a route's series at zero. Return what records a request's status and seconds."""
        counters = {status: self._requests.labels(route, status) for status in STATUSES}
        histogram = self._seconds.labels(route)

        def record(status: int, seconds: float) -> None:
            (counters.get(status) or self._requests.labels(route, status)).inc()
            histogram.observe(seconds)

        return record


@contextmanager
def hosting(
    listener: socket.socket, token: bytes | None, lookups: Lookups, metrics: LookupMetrics
) -> Iterator[None]:
    """Serve look-ups during the block. Requests that have begun are answered before it ends."""
    # Its connections inherit this. Without it, an answer may wait 40 ms for an earlier one's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        Middleware(*application(lookups, needs_token=bool(token)), token, metrics),
        loop="uvloop",
        http=HttpConnection,
        h11_max_incomplete_event_size=MAX_HEAD_BYTES - 1,
        ws="none",
        lifespan="off",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=STOP_SECONDS,
        proxy_headers=False,
        server_header=False,
        log_config=None,
        log_level=logging.ERROR,  # or any client could fill the log with warnings
        access_log=False,
    )
    server = uvicorn.Server(config)
    check_uvicorn(server)
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


class Middleware:
    """Checks the token and the query, and records the metrics, of the routes in `spec`."""

    def __init__(
        self, app: ASGIApp, spec: dict[str, Any], token: bytes | None, metrics: LookupMetrics
    ) -> None:
        self._app, self._token = app, token
        self._recorders, self._record_other = {}, metrics.add_route("other")
        self._parameters: set[str] = set()
        for path, operations in spec["paths"].items():
            for method, operation in operations.items():
                self._recorders[method.upper(), path] = metrics.add_route(operation["operationId"])
                self._parameters |= {each["name"] for each in operation.get("parameters", ())}

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        if scope["path"] == READY_PATH:  # for load balancers, which have no token
            await self._app(scope, receive, send)
            return
        started, status, app = time.perf_counter(), 500, self._app

        async def noting_status(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
            await send(message)

        try:
            self._check_token(scope["headers"])
            self._check_query(scope["query_string"])
        except RefusalError as refusal:
            body = msgspec.json.encode(refusal.problem)
            app = ASGIResponse(body=body, status_code=refusal.status, headers=refusal.headers)
        await app(scope, receive, noting_status)
        route = scope["method"], scope["path"].rstrip("/")
        self._recorders.get(route, self._record_other)(status, time.perf_counter() - started)

    def _check_token(self, headers: list[tuple[bytes, bytes]]) -> None:
        if not self._token:
            return
        scheme, _, given = dict(headers).get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            raise RefusalError(401, "no_token", "send the header Authorization: Bearer TOKEN")
        if not hmac.compare_digest(given.strip(), self._token):
            raise RefusalError(401, "wrong_token", "this is not the server's bearer token")

    def _check_query(self, query: bytes) -> None:
        """Refuse a query at which Litestar would guess, and answer for a user whom nobody meant."""
        try:
            names = [name for name, _ in parse_qsl(query.decode(), True, errors="strict")]
        except UnicodeError:
            detail = "the query is not percent-encoded UTF-8"
            raise RefusalError(400, "bad_encoding", detail) from None
        for name in sorted(self._parameters.intersection(names)):
            if names.count(name) > 1:
                raise RefusalError(400, "bad_field", f"{name} is given more than once")
