"""A container's stdin and stdout, on any of the SDK's transports.

Threads do the reading and writing, as an event loop cannot watch a Windows named pipe or an SSH
channel.
"""

import queue
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mcp_assay.adapters.sandbox.common import TAIL_BYTES

_HEAD = struct.Struct(">BxxxI")
_STDOUT = 1


class Attachment:
    def __init__(self, attached: Any, receive: Callable[[bytes], None]) -> None:
        """`receive` is called from a thread, with each piece of stdout and at last with b""."""
        # It holds the HTTP response, whose collection would close the connection.
        self._attached = attached
        # On a Unix or plain TCP socket the SDK hands over a read-only wrapper.
        self._stream = getattr(attached, "_sock", attached)
        self._stream.settimeout(None)
        self._receive = receive
        self._outgoing: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self.stderr = b""
        for work in (self._read, self._write):
            threading.Thread(target=work, daemon=True).start()

    def send(self, data: bytes) -> None:
        self._outgoing.put(data)

    def close(self) -> None:
        self._outgoing.put(b"")
        with suppress(Exception):
            self._stream.shutdown(socket.SHUT_RDWR)

    def _write(self) -> None:
        with suppress(Exception):  # The reader sees the end too, and reports it.
            while data := self._outgoing.get():
                self._stream.sendall(data)

    def _read(self) -> None:
        pending, room = bytearray(), bytearray(1 << 17)
        with suppress(Exception):  # A named pipe ends with an error of pywin32's.
            while data := self._next_piece(room):
                pending += data
                while len(pending) >= _HEAD.size:
                    kind, size = _HEAD.unpack_from(pending)
                    if len(pending) < (end := _HEAD.size + size):
                        break
                    payload = bytes(pending[_HEAD.size : end])
                    del pending[:end]
                    if kind != _STDOUT:
                        self.stderr = (self.stderr + payload)[-TAIL_BYTES:]
                    elif payload:
                        self._receive(payload)
        self.close()
        with suppress(Exception):
            self._attached.close()
            self._stream.close()
        self._receive(b"")

    def _next_piece(self, room: bytearray) -> bytes:
        # Only a named pipe's `recv_into` is overlapped, and so safe beside a write.
        if hasattr(self._stream, "recv_into"):
            return bytes(room[: self._stream.recv_into(room)])
        return bytes(self._stream.recv(len(room)))
