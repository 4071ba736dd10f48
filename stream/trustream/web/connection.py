"""One HTTP connection: uvicorn's on h11, which takes one request at a time, with added limits.

uvicorn has no public way to add them, so `check_uvicorn` tries the subclass at start-up.
"""

import asyncio
import os
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

import h11
import msgspec
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from trustream.errors import TrustreamError
from trustream.lookups.answers import Problem

MAX_HEAD_BYTES = 64 * 1024
PIECE_BYTES = 4096
"""So much of one connection's input is parsed before the others have their turn."""
KEEP_ALIVE_SECONDS = 75
"""Longer than a load balancer's, or it would send requests into connections that are closing."""
REQUEST_SECONDS: float = KEEP_ALIVE_SECONDS + 15
"""From a connection's start or its last answer to the end of its next answer."""
NOT_HTTP = Problem(
    "bad_request",
    f"this is not plain HTTP/1.1 with a Host header and at most {MAX_HEAD_BYTES} bytes of URL and"
    " headers. Percent-encode spaces and other scripts in a URL.",
)
USED_MEMBERS = "conn", "connections", "on_response_complete", "send_400_response"


class HttpConnection(H11Protocol):
    has_answered = False
    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._paced = PacedTransport(transport, self.conn, super().data_received)
        super().connection_made(cast(asyncio.Transport, self._paced))
        self._waiting_since = time.monotonic()
        self._abort_if_overdue()
        # Kafka's clients and the snapshots need descriptors too.
        if len(self.connections) > os.sysconf("SC_OPEN_MAX") // 2:
            transport.abort()

    def data_received(self, data: bytes) -> None:
        self._paced.receive(data)

    def on_response_complete(self) -> None:
        self._waiting_since, self.has_answered = time.monotonic(), True
        super().on_response_complete()
        self._paced.deliver_soon()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        super().connection_lost(exc)

    def send_400_response(self, msg: str) -> None:
        if self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):  # or it has had its answer
            body = msgspec.json.encode(NOT_HTTP)
            self._paced.write(
                b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n"
                b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%s"
                % (len(body), body)
            )
        self._paced.close()

    def _abort_if_overdue(self) -> None:
        # uvicorn would wait for ever for a request, or for a client to read its answer.
        if (left := self._waiting_since + REQUEST_SECONDS - time.monotonic()) > 0:
            self._timer = asyncio.get_running_loop().call_later(left, self._abort_if_overdue)
        else:
            self._paced.abort()


class PacedTransport:
    """A transport that delivers each read in pieces, and reads no more until all are delivered.

    uvicorn resumes reading whenever a handler asks for its body, however many requests it holds.
    """

    def __init__(
        self, transport: asyncio.Transport, parser: h11.Connection, deliver: Callable[[bytes], None]
    ) -> None:
        self._transport, self._parser, self._deliver = transport, parser, deliver
        self._held, self._unsent = bytearray(), b""
        self._is_paused = self._is_scheduled = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        """Send an answer once it is whole, which saves a system call and a packet."""
        self._unsent += data
        if self._parser.our_state is not h11.SEND_BODY:
            self._transport.write(self._unsent)
            self._unsent = b""

    def pause_reading(self) -> None:
        self._is_paused = True
        self._transport.pause_reading()

    def resume_reading(self) -> None:
        self._is_paused = False
        self.deliver_soon()

    def receive(self, data: bytes) -> None:
        self._held += data
        self._deliver_a_piece()

    def deliver_soon(self) -> None:
        if not self._is_scheduled and not self._transport.is_reading():
            self._is_scheduled = True
            asyncio.get_running_loop().call_soon(self._deliver_a_piece)

    def _deliver_a_piece(self) -> None:
        self._is_scheduled = False
        if self._transport.is_closing():
            return
        size = 0 if self._is_paused else self._piece_size()
        if piece := bytes(self._held[:size]):
            del self._held[:size]
            self._deliver(piece)
        if self._held:
            self._transport.pause_reading()
            if piece:
                self.deliver_soon()
        elif size and not self._is_paused:
            self._transport.resume_reading()

    def _piece_size(self) -> int:
        """Return how many bytes to parse now: none while a whole request awaits its answer."""
        if self._parser.their_state is h11.IDLE:
            # h11 measures a head only while it is incomplete.
            return min(PIECE_BYTES, MAX_HEAD_BYTES - len(self._parser.trailing_data[0]))
        return PIECE_BYTES if self._parser.their_state is h11.SEND_BODY else 0


def check_uvicorn(server: uvicorn.Server) -> None:
    """Raise unless uvicorn has the members that are used here, and calls the overridden ones."""

    async def find_fault() -> str | None:
        arguments: Any = server.config, server.server_state, {}
        if missing := set(USED_MEMBERS).difference(dir(H11Protocol(*arguments))):
            return f"its H11Protocol has no {min(missing)}"
        connection, (ours, theirs) = HttpConnection(*arguments), socket.socketpair()
        await asyncio.get_running_loop().connect_accepted_socket(lambda: connection, ours)
        reader, writer = await asyncio.open_connection(sock=theirs)
        writer.write(b"GET /readyz HTTP/1.1\r\nHost: localhost\r\n\r\nnot HTTP\r\n\r\n")
        replies = await reader.read()
        writer.close()
        works = connection.has_answered and NOT_HTTP.detail.encode() in replies
        return None if works else "it ignores our overrides"

    # In the main thread, the loop would swallow what a signal handler raises.
    with ThreadPoolExecutor(1) as thread:
        fault = thread.submit(asyncio.run, find_fault()).result()
    if fault:
        raise TrustreamError(
            f"look-ups cannot limit their connections with uvicorn {uvicorn.__version__}: {fault}."
            " Install an earlier uvicorn."
        )
