"""Relays the requests of one client connection, and their responses, past the recorder."""

import contextlib
import socket
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import h11

from mcp_assay.engine.traffic.framing import Body, Overflow
from mcp_assay.engine.traffic.guard import refusal_reply
from mcp_assay.engine.traffic.http_bodies import (
    READABLE_CODINGS,
    BodyReader,
    channel_for,
    header,
    reply_channel,
)
from mcp_assay.engine.traffic.reading import guess_id
from mcp_assay.engine.traffic.recorder import Channel, Recorder
from mcp_assay.server.proxy.http_peer import Peer, Upstream
from mcp_assay.server.proxy.wiring import say

_ONE_HOP = {b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"te"}
_ONE_HOP |= {b"upgrade", b"expect"}
_IDLE_SECONDS = 300


class Exchanges:
    def __init__(
        self,
        connection: socket.socket,
        upstream: Upstream,
        recorder: Recorder,
        accepts_host: Callable[[bytes], bool],
    ) -> None:
        connection.settimeout(_IDLE_SECONDS)
        self._client = Peer(connection, h11.SERVER)
        self._upstream = upstream
        self._recorder = recorder
        self._accepts_host = accepts_host
        self._server: Peer | None = None

    def serve(self) -> None:
        try:
            while isinstance(request := self._client.next_event(), h11.Request):
                self._exchange(request)
                if not self._client.start_again():
                    return
        except h11.RemoteProtocolError as error:
            with contextlib.suppress(OSError, h11.LocalProtocolError):
                self._explain(error.error_status_hint, "This is not valid HTTP/1.1.")
        except (OSError, h11.LocalProtocolError):
            pass  # The client has gone.
        finally:
            self._drop_server()

    def _exchange(self, request: h11.Request) -> None:
        headers = list(request.headers)
        if self._client.http.they_are_waiting_for_100_continue:
            self._client.send(h11.InformationalResponse(status_code=100, headers=[]))
        pieces = self._request_body()
        if objection := self._objection(request):
            _discard(pieces)
            say(f"turned away an HTTP request: {objection[1]}")
            self._explain(*objection)
            return
        channel = channel_for(headers, self._upstream.is_endpoint(request.target))
        body = next(pieces, b"")
        replies = self._rule_on(body, pieces, channel)
        if replies is not None:
            # Clients show an error's text only if it comes with a 200.
            reply = (replies or refusal_reply([{"id": None}], False, "a rule denies it"))[0]
            self._answer(200 if replies else 403, b"application/json", reply)
            return
        try:
            self._forward(request, chain([body], pieces))
            outcome = self._relay_response(channel)
        except (OSError, h11.ProtocolError) as error:
            # A protocol error quotes the line at fault, which may be a secret header.
            cause = error.strerror or error if isinstance(error, OSError) else "invalid HTTP"
            self._recorder.failed(body, f"No answer came: {cause}.", channel)
            self._drop_server()
            if self._client.http.our_state is h11.SEND_RESPONSE:
                self._explain(502, f"The server behind the proxy gave no answer: {cause}.")
            return
        if outcome >= 300:
            self._recorder.failed(body, f"HTTP {outcome}", channel)

    def _objection(self, request: h11.Request) -> tuple[int, str] | None:
        names = {name for name, _ in request.headers}
        if request.method == b"CONNECT" or not request.target.startswith(b"/"):
            return 400, "This proxy leads to one server. Ask for a path, not a URL or a tunnel."
        if {b"content-length", b"transfer-encoding"} <= names:
            return 400, "A request can't have both Content-Length and Transfer-Encoding."
        # The server only ever sees its own name, so it can't notice DNS rebinding for itself.
        if not self._accepts_host(header(request.headers, b"host")):
            return 403, "The Host header must be localhost or an IP address."
        return None

    def _request_body(self) -> Iterator[bytes]:
        body = Body()
        while isinstance(event := self._client.next_event(), h11.Data):
            yield from body.feed(bytes(event.data))
        yield from body.finish()

    def _rule_on(self, body: bytes, rest: Iterator[bytes], channel: Channel) -> list[bytes] | None:
        if isinstance(body, Overflow):
            why = self._recorder.overflow_from_client(body, channel)
            if not why:
                return None
            tail = _discard(chain([body], rest))
            return refusal_reply([{"id": guess_id(body, tail)}], False, why)
        headers = channel.headers or []
        if self._recorder.guarding:
            names_a_call = any(name.replace(b"_", b"-") == b"mcp-method" for name, _ in headers)
            return self._recorder.from_client(body, channel) if body or names_a_call else None
        reader = BodyReader(self._recorder, "client", headers, channel)
        for payload in reader.feed(body):
            if isinstance(payload, Overflow) and payload.first:
                self._recorder.overflow_from_client(payload, channel)
                return None
        for payload in reader.finish():
            self._recorder.from_client(payload, channel)
        return None

    def _forward(self, request: h11.Request, body: Iterable[bytes]) -> None:
        if self._server and self._server.is_stale():
            self._drop_server()
        server = self._server = self._server or self._upstream.connect()
        headers = [(b"Host", self._upstream.authority)]
        for name, value in _end_to_end(request):
            if name.lower() == b"accept-encoding":
                headers.append((name, _readable_only(value)))
            elif name.lower() != b"host":
                headers.append((name, value))
        target = self._upstream.target_for(request.target)
        server.send(h11.Request(method=request.method, target=target, headers=headers))
        # A server may answer, say with a 401, and hang up without reading the body.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            for piece in body:
                server.send(h11.Data(data=piece))
            server.send(h11.EndOfMessage())

    def _relay_response(self, channel: Channel) -> int:
        server = self._server
        assert server
        response = self._next_from(server)
        while not isinstance(response, h11.Response):
            response = self._next_from(server)
        headers, status = list(response.headers), response.status_code
        channel = reply_channel(channel, status, headers)
        reader = BodyReader(self._recorder, "server", headers, channel)
        passed = [(name, self._kept_here(status, name, v)) for name, v in _end_to_end(response)]
        ready: list[Any] = [
            h11.Response(status_code=status, headers=passed, reason=response.reason)
        ]
        try:
            while not isinstance(event := server.http.next_event(), h11.EndOfMessage):
                if event is h11.NEED_DATA:
                    self._client.send(*ready)
                    ready.clear()
                    server.receive_unless_gone(self._client)
                elif isinstance(event, h11.Data):
                    ready.append(event)
                    for payload in reader.feed(bytes(event.data)):
                        self._recorder.from_server(payload, channel)
        finally:
            for payload in reader.finish():
                self._recorder.from_server(payload, channel)
        self._client.send(*ready, event)
        if not server.start_again():
            self._drop_server()
        return status

    def _next_from(self, server: Peer) -> Any:
        while (event := server.http.next_event()) is h11.NEED_DATA:
            server.receive_unless_gone(self._client)
        return event

    def _kept_here(self, status: int, name: bytes, value: bytes) -> bytes:
        """A redirect such as /mcp to /mcp/ would otherwise lead the client around the proxy."""
        origin = self._upstream.origin
        if status in (307, 308) and name.lower() == b"location" and value.startswith(origin + b"/"):
            return b"/" + value.removeprefix(origin).lstrip(b"/")
        return value

    def _explain(self, status: int, text: str) -> None:
        self._answer(status, b"text/plain; charset=utf-8", f"mcp-assay: {text}\n".encode())

    def _answer(self, status: int, content_type: bytes, body: bytes) -> None:
        headers = [(b"Content-Type", content_type), (b"Content-Length", b"%d" % len(body))]
        self._client.send(h11.Response(status_code=status, headers=headers))
        self._client.send(h11.Data(data=body), h11.EndOfMessage())

    def _drop_server(self) -> None:
        if self._server:
            self._server.socket.close()
            self._server = None


def _end_to_end(message: h11.Request | h11.Response) -> list[tuple[bytes, bytes]]:
    return [pair for pair in message.headers.raw_items() if pair[0].lower() not in _ONE_HOP]


def _readable_only(accepted: bytes) -> bytes:
    """A reply that we could not decompress would be missing from the log."""
    codings = accepted.split(b",")
    readable = [c for c in codings if c.partition(b";")[0].strip().lower() in READABLE_CODINGS]
    return b",".join(readable).strip() or b"identity"


def _discard(pieces: Iterable[bytes]) -> bytes:
    """Gives the last bytes."""
    tail = b""
    for piece in pieces:
        tail = (tail + piece[-1024:])[-1024:]
    return tail
