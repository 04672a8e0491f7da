"""An MCP endpoint, and the rule that nothing which is meant for it goes to another origin."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from urllib.parse import quote, urljoin, urlsplit

from mcp_assay.adapters.target import limits
from mcp_assay.adapters.target.http.pace import Pace
from mcp_assay.adapters.target.http.wire import Dial, Response, Unreachable, ask, connected
from mcp_assay.adapters.target.transport import NoReply

_REDIRECTS = (301, 302, 307, 308)
_OWN_NAMES = ("localhost", "127.0.0.1", "0.0.0.0", "::1", "::")
_LEFT_AS_WRITTEN = "%/?:@!$&'()*+,;=[]~"


def origin_of(url: str) -> tuple[str, str, int]:
    """Raises ValueError."""
    parts = urlsplit(url)
    host = (parts.hostname or "").encode("idna").decode()
    return parts.scheme, host, parts.port or (443 if parts.scheme == "https" else 80)


def authority(host: str, port: int | None) -> str:
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


@dataclass
class Endpoint:
    url: str
    dial: Dial
    headers: Mapping[str, str] = field(default_factory=dict)
    """With names in lower case."""
    pace: Pace = field(default_factory=Pace)
    in_sandbox: bool = False
    last: Response | None = field(default=None, init=False)
    """The head of the latest response."""

    def within_origin(self, location: str, how: str) -> str:
        """The URL that the server points to. Raises Unreachable if it is another origin's."""
        scheme, host, port = origin_of(self.url)
        try:
            url = urljoin(self.url, location)
            named = origin_of(url)
        except ValueError:
            pass
        else:
            hosts = (host, *_OWN_NAMES) if self.in_sandbox else (host,)
            if any(named == (scheme, each, port) for each in hosts):
                return url
        raise Unreachable(
            f"{how} another origin, where we send neither requests nor credentials",
            "If you trust that address, give it as the URL.",
            f"It points to {location}",
        )

    @asynccontextmanager
    async def request(
        self,
        method: str,
        headers: Mapping[str, str],
        body: bytes = b"",
        *,
        url: str = "",
        sit_out: bool = True,
    ) -> AsyncIterator[Response]:
        """Raises NoReply. Without `sit_out`, a 429 is left to the caller to try again."""
        url, redirects = url or self.url, 0
        while redirects <= limits.REDIRECTS:
            await self.pace.pause()
            async with connected(self.dial) as stream:
                fields = self._fields(headers)
                self.last = response = await ask(stream, method, _target(url), fields, body)
                retry_after = response.headers.get("retry-after", "")
                if response.status == 429 or (response.status == 503 and retry_after):
                    self.pace.refused(retry_after)
                    if not sit_out:
                        raise NoReply("timeout", "limits our rate")
                elif response.status in _REDIRECTS and "location" in response.headers:
                    moved = self.within_origin(response.headers["location"], "redirects to")
                    if url == self.url:
                        self.url = moved
                    url, redirects = moved, redirects + 1
                else:
                    self.pace.admitted()
                    yield response
                    return
        raise Unreachable(f"redirects more than {limits.REDIRECTS} times", "Check the URL.")

    def _fields(self, headers: Mapping[str, str]) -> dict[str, str]:
        return {
            "host": authority(origin_of(self.url)[1], urlsplit(self.url).port),
            "user-agent": "mcp-client/1.0.0",
            **self.headers,
            **headers,
            "accept-encoding": "identity",
            "connection": "close",
        }


def _target(url: str) -> str:
    parts = urlsplit(url)
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    return quote(target, safe=_LEFT_AS_WRITTEN, errors="replace")
