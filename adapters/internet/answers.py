"""Choosing the reply to a request, and putting it into bytes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from mcp_assay.engine.core.model import AT_START, ApiReply

_FRAMING = ("content-length", "transfer-encoding", "connection", "keep-alive")


@dataclass(frozen=True)
class Request:
    method: str
    scheme: str
    host: str
    target: str
    headers: Mapping[str, str]
    body: bytes
    payload: bytes
    """The headers and the body, as one."""

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.host}{self.target}"


def matches(pattern: str, text: str) -> bool:
    """`*` is the only wildcard. It takes linear time, whatever the pattern."""
    first, *rest = pattern.split("*")
    if not rest:
        return text == pattern
    at = len(first)
    for piece in rest[:-1]:
        if (found := text.find(piece, at)) < 0:
            return False
        at = found + len(piece)
    return text.startswith(first) and text[at:].endswith(rest[-1])


def _fitting(replies: Sequence[ApiReply], request: Request) -> Iterator[ApiReply]:
    for reply in replies:
        contains = reply.request_contains.encode(errors="replace")
        if matches(reply.method.upper(), request.method) and contains in request.payload:
            yield reply


def choose(replies: Sequence[ApiReply], request: Request) -> ApiReply | None:
    """The first that matches."""
    with_port = f"{request.scheme}://{request.headers.get('host', request.host)}{request.target}"
    urls = {form for url in (request.url, with_port) for form in (url, url.partition("?")[0])}
    fitting = _fitting(replies, request)
    return next((reply for reply in fitting if any(matches(reply.url, url) for url in urls)), None)


def nearest(replies: Sequence[ApiReply], request: Request) -> ApiReply | None:
    """Of the replies that were learned for this tool and host, the one with the closest path."""
    parts = request.url[:2000].partition("?")[0].split("/")
    near = [
        (SequenceMatcher(None, known, parts).ratio(), reply)
        for reply in _fitting(replies, request)
        if reply.tool not in ("", AT_START) and len(known := reply.url.split("/")) > 2
        if matches(known[2], request.host)
    ]
    return max(near, key=lambda pair: pair[0])[1] if near else None


def encoded(reply: ApiReply) -> tuple[list[tuple[bytes, bytes]], bytes]:
    """Its headers, but for those of framing, and its body."""
    text = reply.body if isinstance(reply.body, str) else json.dumps(reply.body)
    headers = {"content-type": _content_type(text, isinstance(reply.body, str))}
    headers |= {name.lower(): value for name, value in reply.headers.items()}
    pairs = [
        (name.title().encode(errors="replace"), value.strip().encode(errors="replace"))
        for name, value in headers.items()
        if name not in _FRAMING
    ]
    return pairs, b"" if reply.status in (204, 304) else text.encode(errors="replace")


def _content_type(text: str, is_text: bool) -> str:
    start = text[:200].lstrip().lower()
    if not is_text or start.startswith(("{", "[")):
        return "application/json"
    if start.startswith(("<!doctype html", "<html")):
        return "text/html; charset=utf-8"
    return "application/xml" if start.startswith("<") else "text/plain; charset=utf-8"
