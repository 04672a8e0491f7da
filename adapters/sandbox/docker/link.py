"""Many byte streams and calls over one stream. Both we and the container's agent use this.

A frame is a kind, a channel and a payload. A channel sends no more than the other end has room
for, so that one stream that nobody reads holds up no other, and memory stays bounded.
"""

import asyncio
import errno
import json
import socket
import struct
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

WINDOW_BYTES = 1 << 20
_PIECE_BYTES = 64 << 10
_MAX_FRAME_BYTES = 256 << 20
_HEAD = struct.Struct(">BII")
_OPEN, _DATA, _END, _CLOSE, _ROOM = range(5)
_ACCEPTED = b"+"

Handler = Callable[..., Awaitable[object]]
"""Takes the channel, then the opener's arguments. A result or an OSError is sent as its reply."""


class Channel:
    def __init__(self, link: "Link", number: int) -> None:
        self._link = link
        self._number = number
        self._pieces: deque[bytes] = deque()
        self._room = self._their_room = WINDOW_BYTES
        self._taken = 0
        self._at_end = False
        self._changed = asyncio.Event()
        self._writing = asyncio.Lock()
        self.closed = asyncio.Event()

    async def read(self) -> bytes:
        """b"" at the end. Safe to cancel."""
        while not self._pieces:
            if self._at_end:
                return b""
            await self._change()
        piece = self._pieces.popleft()
        self._taken += len(piece)
        if self._taken >= WINDOW_BYTES // 4:
            self._send(_ROOM, self._taken.to_bytes(4))
            self._their_room += self._taken
            self._taken = 0
        return piece

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        async with self._writing:
            while rest:
                if self.closed.is_set():
                    raise BrokenPipeError(errno.EPIPE, "The stream is closed")
                if size := min(len(rest), self._room, _PIECE_BYTES):
                    self._room -= size
                    self._send(_DATA, bytes(rest[:size]))
                    rest = rest[size:]
                else:
                    await self._change()

    async def reply(self) -> Any:
        """What the handler returned. Raises its OSError, or ConnectionError if the link is lost."""
        pieces = []
        try:
            while piece := await self.read():
                pieces.append(piece)
        finally:
            self.close()
        try:
            failure, result = json.loads(b"".join(pieces))
        except ValueError:
            raise ConnectionAbortedError(errno.ECONNABORTED, "The container is gone") from None
        if failure:
            # By name, as the two ends may number their errors differently.
            raise OSError(getattr(errno, failure, errno.EIO), *result)
        return result

    async def accepted(self) -> None:
        """Waits for the handler's `accept`. Raises the OSError with which it refused."""
        while not self._pieces and not self._at_end:
            await self._change()
        if self._pieces and self._pieces[0] == _ACCEPTED:
            await self.read()
        else:
            await self.reply()

    async def accept(self) -> None:
        """From here on the channel carries bytes, and no reply."""
        await self.write(_ACCEPTED)

    def end(self) -> None:
        """We have no more to write, and go on reading."""
        self._send(_END)

    def close(self) -> None:
        self._send(_CLOSE)
        self.receive(_CLOSE, b"")

    def receive(self, kind: int, payload: bytes) -> None:
        if kind == _DATA:
            self._their_room -= len(payload)
            if self._their_room < 0 or not payload:
                raise ValueError("A channel was overrun")
            self._pieces.append(payload)
        elif kind == _ROOM:
            self._room += int.from_bytes(payload)
        else:
            self._at_end = True
        if kind == _CLOSE:
            self.closed.set()
            self._link.channels.pop(self._number, None)
        self._changed.set()

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def _send(self, kind: int, payload: bytes = b"") -> None:
        if not self.closed.is_set():
            self._link.send(_HEAD.pack(kind, self._number, len(payload)) + payload)


class Link:
    def __init__(
        self, send: Callable[[bytes], None], handlers: Mapping[str, Handler], *, inside: bool
    ) -> None:
        self.send = send
        self.channels: dict[int, Channel] = {}
        self.lost = asyncio.Event()
        self._handlers = handlers
        self._last_number = int(inside)
        self._buffer = bytearray()
        self._tasks: set[asyncio.Task[None]] = set()

    def open(self, name: str, *arguments: object) -> Channel:
        self._last_number += 2
        channel = self.channels[self._last_number] = Channel(self, self._last_number)
        if self.lost.is_set():
            channel.receive(_CLOSE, b"")
        else:
            payload = json.dumps([name, *arguments]).encode()
            self.send(_HEAD.pack(_OPEN, self._last_number, len(payload)) + payload)
        return channel

    async def call(self, name: str, *arguments: object) -> Any:
        return await self.open(name, *arguments).reply()

    def feed(self, data: bytes) -> None:
        """Takes the stream in pieces of any size. One that makes no sense loses the link."""
        buffer = self._buffer
        buffer += data
        try:
            while len(buffer) >= _HEAD.size and not self.lost.is_set():
                kind, number, size = _HEAD.unpack_from(buffer)
                if kind > _ROOM or size > _MAX_FRAME_BYTES:
                    raise ValueError("Not a frame")
                if len(buffer) < (end := _HEAD.size + size):
                    break
                payload = bytes(buffer[_HEAD.size : end])
                del buffer[:end]
                if kind == _OPEN:
                    self._accept(number, *json.loads(payload))
                elif channel := self.channels.get(number):
                    channel.receive(kind, payload)
        except (ValueError, LookupError, TypeError):
            self.lose()
        if self.lost.is_set():
            buffer.clear()

    def lose(self) -> None:
        """What has arrived can still be read."""
        self.lost.set()
        for channel in list(self.channels.values()):
            channel.receive(_CLOSE, b"")

    async def close(self) -> None:
        self.lose()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def spawn(self, work: Awaitable[None]) -> None:
        """Runs until it is done or the link is closed."""
        task = asyncio.ensure_future(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    def _accept(self, number: int, name: str, *arguments: object) -> None:
        handler = self._handlers[name]
        channel = self.channels[number] = Channel(self, number)
        self.spawn(_answer(handler, channel, arguments))


async def _answer(handler: Handler, channel: Channel, arguments: tuple[object, ...]) -> None:
    try:
        try:
            reply = ["", await handler(channel, *arguments)]
        except OSError as error:
            name = errno.errorcode.get(error.errno or errno.EIO, "EIO")
            reply = [name, [error.strerror or str(error), error.filename and str(error.filename)]]
        with suppress(ConnectionError):
            await channel.write(json.dumps(reply).encode())
    finally:
        channel.close()


async def splice(channel: Channel, connection: socket.socket) -> None:
    """Carries both directions until each has ended, then closes both."""
    loop = asyncio.get_running_loop()

    async def outward() -> None:
        with suppress(OSError):
            while data := await loop.sock_recv(connection, _PIECE_BYTES):
                await channel.write(data)
        channel.end()

    tasks = [asyncio.ensure_future(outward()), asyncio.ensure_future(channel.closed.wait())]
    try:
        with suppress(OSError):
            while data := await channel.read():
                await loop.sock_sendall(connection, data)
            connection.shutdown(socket.SHUT_WR)
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        channel.close()
        for task in tasks:
            task.cancel()
        try:
            await asyncio.wait(tasks)  # The loop must let go of the socket before it is closed.
        finally:
            connection.close()
