"""The HTTP server, in a thread beside the one that follows the journal."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from trustream.web.app import application
from trustream.web.connection import KEEP_ALIVE_SECONDS, MAX_HEAD_BYTES, Connection
from trustream.web.gate import Gate
from trustream.web.lookups import Lookups
from trustream.web.metrics import LookupMetrics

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
        http=Connection,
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
