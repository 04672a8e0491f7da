"""The stdio transport: one message a line."""

import json

from mcp_assay.adapters.target import limits
from mcp_assay.adapters.target.transport import Message, NoReply, Oversized
from mcp_assay.engine.ports.sandbox import Confined

_encode = json.JSONEncoder(separators=(",", ":")).encode


class StdioTransport:
    def __init__(self, program: Confined) -> None:
        self._program = program
        self._buffer = bytearray()

    async def send(self, message: Message) -> None:
        await self.send_line(_encode(message).encode())

    async def send_line(self, line: bytes) -> None:
        try:
            await self._program.write(line + b"\n")
        except ConnectionError:
            raise NoReply("crashed", "closed its input") from None

    async def receive(self) -> bytes:
        buffer, searched, dropped = self._buffer, 0, 0
        while (end := buffer.find(b"\n", searched)) < 0:
            if len(buffer) > limits.MESSAGE_BYTES or dropped:
                dropped += len(buffer)
                buffer.clear()
            if dropped > limits.FLOOD_BYTES:
                raise NoReply("too_large", "wrote a line that did not end")
            searched = len(buffer)
            piece = await self._program.read()
            if not piece and not buffer:
                raise NoReply("crashed", "closed its output")
            buffer += piece or b"\n"
        line = bytes(buffer[:end])
        del buffer[: end + 1]
        if dropped or end > limits.MESSAGE_BYTES:
            raise Oversized(f"sent a message of more than {limits.MESSAGE_BYTES >> 20} MiB")
        return line
