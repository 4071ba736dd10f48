"""The HTTP server, in a thread beside the one that follows the journal."""

import logging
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

    def send_400_response(self, msg: str) -> None:
        body = msgspec.json.encode(NOT_HTTP)
        self.transport.write(
            b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-type: application/json\r\n"
            b"content-length: %d\r\n\r\n%s" % (len(body), body)
        )
        self.transport.close()
