"""The HTTP server, in a thread beside the one that follows the journal."""

import asyncio
import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from trustream.web.answers import Problem
from trustream.web.app import application
from trustream.web.gate import Gate
from trustream.web.lookups import Lookups
from trustream.web.metrics import LookupMetrics

MAX_HEAD_BYTES = 64 * 1024
KEEP_ALIVE_SECONDS = 75
"""Longer than a load balancer's, or it would send requests into connections that are closing."""
REQUEST_SECONDS: float = KEEP_ALIVE_SECONDS + 15
"""From a connection's start or its last answer to the end of its next answer."""
STOP_SECONDS = 3
NOT_HTTP = Problem(
    "bad_request",
    f"this is not plain HTTP/1.1 with at most {MAX_HEAD_BYTES} bytes of URL and headers."
    " Percent-encode spaces and other scripts in a URL.",
)


@contextmanager
def hosting(
    listener: socket.socket, token: bytes | None, lookups: Lookups, metrics: LookupMetrics
) -> Iterator[None]:
    """Requests that have begun are answered before this ends."""
    # Its connections inherit this. Without it, each body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        Gate(application(lookups, needs_token=bool(token)), token, metrics),
        loop="asyncio",  # uvloop accepts one connection a turn, so new ones would never be pooled
        http=_Protocol,
        ws="none",
        lifespan="off",
        h11_max_incomplete_event_size=MAX_HEAD_BYTES,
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


class _Protocol(H11Protocol):
    """Not httptools, which limits no header, and drops the body when Java's client offers h2c."""

    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._allow_a_request()
        # Kafka's clients and the snapshots need descriptors too.
        if len(self.connections) > os.sysconf("SC_OPEN_MAX") // 2:
            transport.abort()

    def on_response_complete(self) -> None:
        self._allow_a_request()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        super().connection_lost(exc)

    def _allow_a_request(self) -> None:
        """uvicorn would wait for ever for a first request, or for the rest of one."""
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(REQUEST_SECONDS, self.transport.abort)

    def send_400_response(self, msg: str) -> None:
        body = msgspec.json.encode(NOT_HTTP)
        self.transport.write(
            b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-type: application/json\r\n"
            b"content-length: %d\r\n\r\n%s" % (len(body), body)
        )
        self.transport.close()
