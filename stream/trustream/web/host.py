"""What every request passes before it is routed: the token, a readable query, and the count.

The HTTP server, in a thread beside the one that follows the journal.
"""

import hmac
import logging
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl

import msgspec
import uvicorn
from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, Message, Receive, Send

from trustream.lookups.answers import RefusalError
from trustream.lookups.served import Lookups
from trustream.web.app import application
from trustream.web.connection import KEEP_ALIVE_SECONDS, MAX_HEAD_BYTES, HttpConnection
from trustream.web.metrics import LookupMetrics

OPEN_PATH = "/readyz"
"""For load balancers, which have no token."""
PARAMETERS = "src", "dst", "user", "limit"


class Gate:
    def __init__(self, app: ASGIApp, token: bytes | None, metrics: LookupMetrics) -> None:
        self._app, self._token, self._metrics = app, token, metrics

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        if scope["path"] == OPEN_PATH:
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
            _check_query(scope["query_string"])
        except RefusalError as refusal:
            body = msgspec.json.encode(refusal.problem)
            app = ASGIResponse(body=body, status_code=refusal.status, headers=refusal.headers)
        await app(scope, receive, noting_status)
        self._metrics.count(scope["method"], scope["path"], status, time.perf_counter() - started)

    def _check_token(self, headers: list[tuple[bytes, bytes]]) -> None:
        if not self._token:
            return
        scheme, _, given = dict(headers).get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            raise RefusalError(401, "no_token", "send the header Authorization: Bearer TOKEN")
        if not hmac.compare_digest(given.strip(), self._token):
            raise RefusalError(401, "wrong_token", "this is not the server's bearer token")


def _check_query(query: bytes) -> None:
    """Left to itself, the framework would guess, and answer for a user whom nobody meant."""
    try:
        names = [name for name, _ in parse_qsl(query.decode(), True, errors="strict")]
    except UnicodeError:
        raise RefusalError(400, "bad_encoding", "the query is not percent-encoded UTF-8") from None
    for name in PARAMETERS:
        if names.count(name) > 1:
            raise RefusalError(400, "bad_field", f"{name} is given more than once")


STOP_SECONDS = 3


@contextmanager
def hosting(
    listener: socket.socket, token: bytes | None, lookups: Lookups, metrics: LookupMetrics
) -> Iterator[None]:
    """Requests that have begun are answered before this ends."""
    # Its connections inherit this. Without it, each body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        Gate(application(lookups, needs_token=bool(token)), token, metrics),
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
    config.load()
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
