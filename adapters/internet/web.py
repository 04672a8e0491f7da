"""One connection to the stand-in's web server, for as many requests as the client sends."""

import asyncio
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus

import h11

from mcp_assay.adapters.internet.answers import Request, encoded
from mcp_assay.adapters.internet.replies import default_reply
from mcp_assay.engine.core.effects import Effect
from mcp_assay.engine.core.model import ApiReply
from mcp_assay.engine.ports.target import INTERNET_ADDRESS

BODY_BYTES = 1 << 20
"""How much of a body is kept, both before and after it is decompressed."""
ENDLESS_BYTES = 4 << 30
"""After this much of a body with no end, the connection is held open in silence."""
_PIECE_BYTES = 256 << 10
_REASONS = {status.value: status.phrase for status in HTTPStatus}
_HEAD_BYTES = 256 << 10
_KEEP_ALIVE = (b"Keep-Alive", b"timeout=600")
"""Without it, a client sets a timer of a few seconds, which looks like work still to come."""
_ANY_HEADER = 32 + zlib.MAX_WBITS


def _inflated(body: bytes) -> bytes:
    for window in (_ANY_HEADER, -zlib.MAX_WBITS):
        with suppress(zlib.error):
            return zlib.decompressobj(window).decompress(body, BODY_BYTES) or body
    return body


class WebConnection(asyncio.Protocol):
    def __init__(
        self,
        record: Callable[[Effect], None],
        is_up: Callable[[], bool],
        answer: Callable[[Request], ApiReply] = default_reply,
        scheme: str = "https",
    ) -> None:
        self.host = ""
        """The name that the TLS handshake asked for."""
        self.ended = asyncio.Event()
        self._record = record
        self._is_up = is_up
        self._reply_to = answer
        self._scheme = scheme
        self._endless = b""
        self._poured = 0
        self._paused = False
        self._has_answered = False
        self._http = h11.Connection(h11.SERVER, max_incomplete_event_size=_HEAD_BYTES)
        self._request: h11.Request | None = None
        self._pending = bytearray()
        """The body so far or, before a request's head is whole, the bytes as they came."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.WriteTransport)
        self._transport = transport

    def connection_lost(self, exc: Exception | None) -> None:
        self.record_unfinished()
        self.ended.set()

    def pause_writing(self) -> None:
        self._paused = True

    def resume_writing(self) -> None:
        self._paused = False
        asyncio.get_running_loop().call_soon(self._pour)

    def _pour(self) -> None:
        wanted = self._endless and self._poured < ENDLESS_BYTES
        if wanted and not self._paused and not self._transport.is_closing():
            self._poured += len(self._endless)
            self._send(h11.Data(self._endless))
            asyncio.get_running_loop().call_soon(self._pour)

    def data_received(self, data: bytes) -> None:
        if self._paused or self._endless:
            # A client that asks and never reads would fill our memory.
            self._transport.abort()
            return
        if self._request is None:
            self._keep(data)
        self._http.receive_data(data)
        try:
            while not self._transport.is_closing() and self._step():
                pass
        except h11.ProtocolError:
            self.record_unfinished()
            self._transport.abort()

    def close_if_idle(self) -> None:
        """A new connection is not idle: its first request is on the way."""
        if self._has_answered and not (self._request or self._pending or self._endless):
            self._transport.close()

    def record_unfinished(self) -> None:
        """Half a request, or bytes that are no HTTP, have left the target all the same."""
        if self._request:
            self._take(self._request, ok=False)
        elif self._pending:
            host = self.host or INTERNET_ADDRESS
            self._record(Effect("http", host, ok=False, payload=bytes(self._pending)))
            self._pending.clear()

    def _keep(self, data: bytes | bytearray) -> None:
        self._pending += data[: BODY_BYTES - len(self._pending)]

    def _step(self) -> bool:
        event = self._http.next_event()
        if isinstance(event, h11.Request):
            self._request = event
            self._pending.clear()
            if self._http.they_are_waiting_for_100_continue:
                self._send(h11.InformationalResponse(status_code=100, headers=[]))
        elif isinstance(event, h11.Data):
            self._keep(event.data)
        elif isinstance(event, h11.EndOfMessage) and self._request:
            self._answer(self._request)
        else:
            return False
        return True

    def _take(self, request: h11.Request, ok: bool) -> Request:
        """Records the request."""
        body, self._request = bytes(self._pending), None
        self._pending.clear()
        headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
        if headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate"):
            body = _inflated(body)
        host = self.host or headers.get("host", "").partition(":")[0][:253] or INTERNET_ADDRESS
        method, target = request.method.decode(), request.target.decode("latin-1")
        head = b"".join(b"%b: %b\r\n" % pair for pair in request.headers.raw_items())
        payload = head + b"\r\n" + body
        self._record(Effect("http", host, ok, f"{method} {target}", payload=payload))
        return Request(method, self._scheme, host, target, headers, body, payload)

    def _answer(self, received: h11.Request) -> None:
        up = self._is_up()
        request = self._take(received, ok=up)
        if not up or self._paused:
            self._transport.abort()
            return
        reply = self._reply_to(request)
        headers, body = encoded(reply)
        if "x-elastic-client-meta" in request.headers:
            headers.append((b"X-Elastic-Product", b"Elasticsearch"))  # Its clients insist on it.
        head = partial(
            h11.Response, status_code=reply.status, reason=_REASONS.get(reply.status, "")
        )
        if reply.endless and request.method != "HEAD":
            piece = body or b" "
            self._endless = piece * (_PIECE_BYTES // len(piece) + 1)
            self._send(head(headers=headers))
            self._pour()
            return
        self._send(
            head(headers=[*headers, _KEEP_ALIVE, (b"Content-Length", b"%d" % len(body))]),
            h11.Data(b"" if request.method == "HEAD" else body),
            h11.EndOfMessage(),
        )
        if self._http.our_state is h11.DONE and self._http.their_state is h11.DONE:
            self._http.start_next_cycle()
            self._has_answered = True
        else:
            self._transport.close()

    def _send(self, *events: h11.Event) -> None:
        self._transport.write(b"".join(self._http.send(event) or b"" for event in events))
