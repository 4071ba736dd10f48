"""One HTTP connection: uvicorn's on h11, which takes one request at a time, with added limits."""

import asyncio
import os
from collections.abc import Callable
from typing import Any, cast

import h11
import msgspec
from uvicorn.protocols.http.h11_impl import H11Protocol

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


class HttpConnection(H11Protocol):
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._paced = PacedTransport(transport, self._room, super().data_received)
        super().connection_made(cast(asyncio.Transport, self._paced))
        self._allow_a_request()
        # Kafka's clients and the snapshots need descriptors too.
        if len(self.connections) > os.sysconf("SC_OPEN_MAX") // 2:
            transport.abort()

    def data_received(self, data: bytes) -> None:
        self._paced.receive(data)

    def on_response_complete(self) -> None:
        self._allow_a_request()
        super().on_response_complete()
        self._paced.deliver_soon()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        super().connection_lost(exc)

    def send_400_response(self, msg: str) -> None:
        if self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):  # or it has had its answer
            body = msgspec.json.encode(NOT_HTTP)
            self.transport.write(
                b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\n"
                b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%s"
                % (len(body), body)
            )
        self.transport.close()

    def _room(self) -> int:
        """How many bytes the parser may have now: none while a whole request awaits its answer."""
        if self.conn.their_state is h11.IDLE:
            # h11 measures a head only while it is incomplete.
            return min(PIECE_BYTES, MAX_HEAD_BYTES - len(self.conn.trailing_data[0]))
        return PIECE_BYTES if self.conn.their_state is h11.SEND_BODY else 0

    def _allow_a_request(self) -> None:
        """uvicorn would wait for ever for a request, or for a client to read its answer."""
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(REQUEST_SECONDS, self.transport.abort)


class PacedTransport:
    """A transport that delivers each read in pieces, and reads no more until all are delivered.

    uvicorn resumes reading whenever a handler asks for its body, however many requests it holds.
    """

    def __init__(
        self,
        transport: asyncio.Transport,
        room: Callable[[], int],
        deliver: Callable[[bytes], None],
    ) -> None:
        self._transport, self._room, self._deliver = transport, room, deliver
        self._held = bytearray()
        self._is_paused = self._is_scheduled = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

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
        room = 0 if self._is_paused else self._room()
        if piece := bytes(self._held[:room]):
            del self._held[:room]
            self._deliver(piece)
        if self._held:
            self._transport.pause_reading()
            if piece:
                self.deliver_soon()
        elif room and not self._is_paused:
            self._transport.resume_reading()
