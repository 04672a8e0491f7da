"""One HTTP/1.1 exchange on a connection of its own, read in bounded pieces.

No connection is used twice, so one that breaks always says something about this very request.
"""

import asyncio
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager

import h11

from mcp_assay.adapters.target import limits
from mcp_assay.adapters.target.transport import NoReply

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Dial = Callable[[], Awaitable[Stream]]
"""Connects to the one origin that it was made for. Raises Unreachable."""

_PIECE_BYTES = 1 << 16


class Unreachable(NoReply):
    """No conversation could be had. `said` is the other side's own, unredacted text."""

    def __init__(self, reason: str, advice: str, said: str = "") -> None:
        super().__init__("crashed", reason)
        self.advice = advice
        self.said = said


class Dropped(NoReply):
    """This request's connection ended early. The server itself may live on."""

    def __init__(self, reason: str = "closed the connection without answering") -> None:
        super().__init__("crashed", reason)


def too_large() -> NoReply:
    return NoReply("too_large", f"sent a message of more than {limits.MESSAGE_BYTES >> 20} MiB")


class Response:
    status: int
    headers: dict[str, str]

    def __init__(self, reader: asyncio.StreamReader, parser: h11.Connection) -> None:
        self._reader = reader
        self._parser = parser

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    async def read_head(self) -> None:
        while not isinstance(head := await self._next(), h11.Response):
            if not isinstance(head, h11.InformationalResponse):
                raise Dropped
        self.status = head.status_code
        self.headers = {name.decode(): value.decode("latin-1") for name, value in head.headers}

    async def piece(self) -> bytes:
        """The next part of the body as it was sent, or b"" at its end."""
        event = await self._next()
        return bytes(event.data) if isinstance(event, h11.Data) else b""

    async def pieces(self) -> AsyncIterator[bytes]:
        """The body, unpacked a little at a time. We ask for no compression, but some send it."""
        encoding = self.headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip", "x-gzip", "deflate"):
            raise Dropped("sent a body in an encoding that we did not ask for")
        unpacker = None if encoding == "identity" else zlib.decompressobj(zlib.MAX_WBITS | 32)
        while piece := await self.piece():
            if unpacker is None:
                yield piece
                continue
            try:
                while plain := unpacker.decompress(piece, _PIECE_BYTES):
                    yield plain
                    piece = unpacker.unconsumed_tail
                    await asyncio.sleep(0)
            except zlib.error:
                raise Dropped("sent a compressed body that is broken") from None
            if unpacker.eof:
                return

    async def body(self, most: int) -> bytes:
        """Stops once it holds more than `most` bytes."""
        body = bytearray()
        async for piece in self.pieces():
            body += piece
            if len(body) > most:
                break
        return bytes(body)

    async def _next(self) -> object:
        data = b""
        try:
            while (event := self._parser.next_event()) is h11.NEED_DATA:
                data = await self._reader.read(_PIECE_BYTES)
                self._parser.receive_data(data)
        except h11.RemoteProtocolError:
            raise Dropped("sent what is not HTTP") if data else Dropped() from None
        except OSError:
            raise Dropped from None
        return event


async def ask(
    stream: Stream, method: str, target: str, headers: Mapping[str, str], body: bytes = b""
) -> Response:
    reader, writer = stream
    parser = h11.Connection(h11.CLIENT, limits.HTTP_HEAD_BYTES)
    fields = [(name.encode(), value.encode()) for name, value in headers.items()]
    if body:
        fields.append((b"content-length", b"%d" % len(body)))
    head = parser.send(h11.Request(method=method, target=target, headers=fields))
    # Not drained: a server may answer, with 413 for one, before it has read it all.
    writer.write(head + body)
    response = Response(reader, parser)
    await response.read_head()
    return response


@asynccontextmanager
async def connected(dial: Dial) -> AsyncIterator[Stream]:
    stream = await dial()
    try:
        yield stream
    finally:
        stream[1].transport.abort()
