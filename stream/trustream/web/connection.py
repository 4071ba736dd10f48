"""One HTTP connection: uvicorn's, with the limits that it lacks."""

import asyncio
import os

import httptools
import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from trustream.web.answers import Problem

MAX_HEAD_BYTES = 64 * 1024
KEEP_ALIVE_SECONDS = 75
"""Longer than a load balancer's, or it would send requests into connections that are closing."""
REQUEST_SECONDS: float = KEEP_ALIVE_SECONDS + 15
"""From a connection's start or its last answer to the end of its next answer."""
NOT_HTTP = Problem(
    "bad_request",
    f"this is not plain HTTP/1.1 with at most {MAX_HEAD_BYTES} bytes of URL and headers."
    " Percent-encode spaces and other scripts in a URL.",
)


class Connection(HttpToolsProtocol):
    _deadline: asyncio.TimerHandle | None = None
    _unexplained = 0
    """Bytes since a head ended or a part of a body came. The parser holds them all."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._allow_a_request()
        # Kafka's clients and the snapshots need descriptors too.
        if len(self.connections) > os.sysconf("SC_OPEN_MAX") // 2:
            transport.abort()

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        try:
            while data and self._unexplained < MAX_HEAD_BYTES:
                room = MAX_HEAD_BYTES - self._unexplained
                self._unexplained += min(len(data), room)
                data = self._parse(data[:room]) + data[room:]
            if self._unexplained < MAX_HEAD_BYTES:
                return
        except httptools.HttpParserError:
            pass
        self._refuse()

    def on_headers_complete(self) -> None:
        self._unexplained = 0
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._unexplained = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._allow_a_request()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        super().connection_lost(exc)

    def _parse(self, data: bytes) -> bytes:
        """Returns what has to be parsed again.

        Java's client offers HTTP/2 with each request, and the parser then drops the body. So the
        request is given to a new parser, without the offer.
        """
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as offer:
            kept = [b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
            if len(kept) == len(self.headers):
                raise httptools.HttpParserError("a request for a tunnel") from None
            start = b"%s %s HTTP/1.1\r\n" % (self.parser.get_method(), self.url)
            self.parser = httptools.HttpRequestParser(self)
            return b"".join([start, *kept, b"\r\n", data[offer.args[0] :]])
        return b""

    def _allow_a_request(self) -> None:
        """uvicorn would wait for ever for a first request, or for the rest of one."""
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(REQUEST_SECONDS, self.transport.abort)

    def _refuse(self) -> None:
        body = msgspec.json.encode(NOT_HTTP)
        self.transport.write(
            b"HTTP/1.1 400 Bad Request\r\nconnection: close\r\ncontent-type: application/json\r\n"
            b"content-length: %d\r\n\r\n%s" % (len(body), body)
        )
        self.transport.close()
