"""Just enough of Streamable HTTP for the twins."""

import json
import secrets
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


class Front(BaseHTTPRequestHandler):
    endpoint = "/mcp"
    reply: Callable[[bytes], Json | None]
    extra_headers: dict[str, str] = {}

    def refusal(self) -> int:
        """The status that turns this request away, or 0."""
        return 0

    def respond(self, status: int, body: bytes = b"", **headers: str) -> None:
        self.send_response(status)
        fields = {"content_type": "application/json", "content_length": str(len(body)), **headers}
        for name, value in (fields | self.extra_headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def answer(self, body: bytes) -> None:
        reply = self.reply(body)
        if reply is None:
            return self.respond(202)
        session = self.headers["mcp-session-id"] or secrets.token_hex(16)
        data = json.dumps({"jsonrpc": "2.0", **reply}).encode()
        return self.respond(200, data, mcp_session_id=session)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        if self.path.partition("?")[0] != self.endpoint:
            self.respond(404)
        elif status := self.refusal():
            self.respond(status)
        else:
            self.answer(body)

    def do_GET(self) -> None:
        self.respond(405)

    def do_DELETE(self) -> None:
        self.respond(self.refusal() or 200)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def serve(front: type[Front], host: str, port: int = 0) -> None:
    with ThreadingHTTPServer((host, port), front) as listener:
        listener.serve_forever()
