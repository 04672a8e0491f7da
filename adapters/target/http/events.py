"""Server-sent events."""

import re
from collections.abc import AsyncIterator, Iterator
from typing import NamedTuple

from mcp_assay.adapters.target import limits
from mcp_assay.adapters.target.http.wire import Response, too_large

EVENT_STREAM = "text/event-stream"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class Event(NamedTuple):
    name: bytes
    data: bytes


class EventParser:
    """Takes a stream in pieces of any size. Raises NoReply when too much comes with no event."""

    def __init__(self) -> None:
        self.last_id = ""
        self.retry_seconds = 0.1
        self._line = bytearray()
        self._after_return = False
        self._name = b""
        self._data = bytearray()
        self._since_event = 0

    def feed(self, piece: bytes) -> Iterator[Event]:
        self._since_event += len(piece)
        skip = self._after_return and piece.startswith(b"\n")
        self._after_return = piece.endswith(b"\r")
        for part in piece[skip:].splitlines(keepends=True):
            self._line += part
            if part.endswith((b"\n", b"\r")) and (event := self._end_line()):
                self._since_event = 0
                yield event
        if self._since_event > limits.MESSAGE_BYTES:
            raise too_large()

    def _end_line(self) -> Event | None:
        line = bytes(self._line).rstrip(b"\r\n").removeprefix(_BYTE_ORDER_MARK)
        self._line.clear()
        if not line:
            event = Event(self._name or b"message", bytes(self._data[:-1]))
            self._name, self._data = b"", bytearray()
            return event if event.data else None
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            self._data += value + b"\n"
        elif field == b"event":
            self._name = value
        elif field == b"id" and re.fullmatch(rb"[!-~]{1,1024}", value):
            self.last_id = value.decode()
        elif field == b"retry" and re.fullmatch(rb"\d{1,9}", value):
            self.retry_seconds = int(value) / 1000
        return None

    async def read(self, response: Response) -> AsyncIterator[Event]:
        async for piece in response.pieces():
            for event in self.feed(piece):
                yield event
