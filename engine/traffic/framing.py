"""Cuts streams into payloads, holding no more than one payload's worth of memory."""

import re
from collections.abc import Iterator

MAX_MESSAGE = 32 << 20
"""The most bytes that are held in order to parse one message."""

_LINE_END = re.compile(rb"\r\n|\r|\n")


class Overflow(bytes):
    """A piece of a payload that is too long to hold."""

    first = False
    last = False


def _overflow(data: bytes | bytearray, first: bool, last: bool) -> Overflow:
    piece = Overflow(data)
    piece.first, piece.last = first, last
    return piece


class Body:
    """One payload that arrives in parts. Joined, the pieces that come out are what went in."""

    def __init__(self, limit: int = MAX_MESSAGE) -> None:
        self._limit = limit
        self._held = bytearray()
        self._overflowing = False

    @property
    def started(self) -> bool:
        return self._overflowing or bool(self._held)

    def feed(self, data: bytes) -> list[bytes]:
        if self._overflowing:
            return [_overflow(data, False, False)]
        self._held += data
        if len(self._held) <= self._limit:
            return []
        held, self._held, self._overflowing = self._held, bytearray(), True
        return [_overflow(held, True, False)]

    def finish(self) -> list[bytes]:
        if self._overflowing:
            self._overflowing = False
            return [_overflow(b"", False, True)]
        held, self._held = self._held, bytearray()
        return [bytes(held)] if held else []


class Lines:
    """Lines with their ends. Joined, the pieces that come out are what went in."""

    def __init__(self, limit: int = MAX_MESSAGE) -> None:
        self._line = Body(limit)
        self._limit = limit
        self._between_lines = True

    def feed(self, data: bytes) -> list[bytes]:
        if self._between_lines and 0 < data.find(b"\n") + 1 == len(data) <= self._limit:
            return [data]
        pieces: list[bytes] = []
        start = 0
        while end := data.find(b"\n", start) + 1:
            pieces += self._line.feed(data[start:end]) + self._line.finish()
            start = end
        pieces += self._line.feed(data[start:]) if start < len(data) else []
        self._between_lines = not self._line.started
        return pieces

    def finish(self) -> list[bytes]:
        return self._line.finish()


class EventStream:
    """The data of each server-sent event."""

    def __init__(self, limit: int = MAX_MESSAGE) -> None:
        self._data = Body(limit)
        self._start = b""
        """The line so far, until it is known whether it is a data line."""
        self._in_data = False
        self._after_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        if not data:
            return []
        if self._after_cr and data.startswith(b"\n"):
            data = data[1:]
        self._after_cr = data.endswith(b"\r")
        *lines, rest = _LINE_END.split(data)
        pieces: list[bytes] = []
        for line in lines:
            pieces += self._take(line)
            if not self._start:
                pieces += self._data.finish()
            self._start, self._in_data = b"", False
        return [*pieces, *self._take(rest)]

    def finish(self) -> list[bytes]:
        return self._data.finish()

    def _take(self, text: bytes) -> Iterator[bytes]:
        if not self._in_data:
            line = (self._start + text).removeprefix(b"\xef\xbb\xbf")
            self._start = line[:5]
            if self._start != b"data:":
                return
            self._in_data = True
            # The space that may follow the colon stays: it means nothing to JSON.
            text = (b"\n" if self._data.started else b"") + line[5:]
        yield from self._data.feed(text)
