"""What the recorder needs to know of HTTP: whose exchange it is, and what its bodies say."""

import hashlib
import itertools
import zlib
from collections.abc import Iterator

from mcp_assay.engine.traffic.framing import Body, EventStream
from mcp_assay.engine.traffic.guard import Headers
from mcp_assay.engine.traffic.recorder import Channel, Recorder

READABLE_CODINGS = (b"identity", b"gzip", b"x-gzip", b"deflate")
_CREDENTIALS = (b"authorization", b"mcp-session-id", b"cookie", b"set-cookie", b"x-api-key")
_MIN_CREDENTIAL = 8
_INFLATED_CHUNK = 1 << 20
_exchanges = itertools.count()


def header(headers: Headers, name: bytes) -> bytes:
    return b", ".join(value for key, value in headers if key == name)


def channel_for(request: Headers, is_endpoint: bool) -> Channel:
    session = _session(request)
    scope = session or str(next(_exchanges))
    return Channel(scope, session, request, _credentials(request), not is_endpoint)


def reply_channel(channel: Channel, status: int, response: Headers) -> Channel:
    return channel._replace(
        session=channel.session or _session(response),
        hidden=channel.hidden + _credentials(response),
        only_json_rpc=channel.only_json_rpc or status != 200,
    )


def _session(headers: Headers) -> str:
    session = header(headers, b"mcp-session-id")
    return hashlib.sha256(session).hexdigest()[:16] if session else ""


def _credentials(headers: Headers) -> tuple[str, ...]:
    values = (
        # What follows a new cookie's value are attributes such as HttpOnly.
        value.partition(b";")[0] if name == b"set-cookie" else value
        for name, value in headers
        if name in _CREDENTIALS
    )
    words = (word.rstrip(";") for value in values for word in value.decode("latin-1").split())
    return tuple(word for word in words if len(word) >= _MIN_CREDENTIAL)


class BodyReader:
    """Gives the payloads in a copy of a body, inflating the copy if need be."""

    def __init__(
        self,
        recorder: Recorder,
        sender: str,
        headers: Headers,
        channel: Channel,
    ) -> None:
        is_stream = b"text/event-stream" in header(headers, b"content-type").lower()
        self._payloads = EventStream() if is_stream and sender == "server" else Body()
        self._recorder, self._sender, self._channel = recorder, sender, channel
        self._coding = header(headers, b"content-encoding").lower() or b"identity"
        either_header = zlib.MAX_WBITS | 32
        self._inflater = None if self._coding == b"identity" else zlib.decompressobj(either_header)
        self._gave_up = False

    def feed(self, data: bytes) -> Iterator[bytes]:
        if self._gave_up:
            return
        if not self._inflater:
            yield from self._payloads.feed(data)
            return
        try:
            while data:
                yield from self._payloads.feed(self._inflater.decompress(data, _INFLATED_CHUNK))
                data = self._inflater.unconsumed_tail
        except zlib.error:
            self._gave_up = True
            self._recorder.unread(self._sender, b"", "it can't be decompressed", self._channel)

    def finish(self) -> list[bytes]:
        return self._payloads.finish()
