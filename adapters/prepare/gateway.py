"""The installer's only way out: an HTTP proxy that leads to no service of this machine."""

import asyncio
import base64
import contextlib
import ipaddress
import os
import re
import socket
import urllib.request
from collections.abc import Iterable
from urllib.parse import SplitResult, unquote, urlsplit

from mcp_assay.adapters.prepare.settings import Settings

BARRED_VARIABLE = "MCP_ASSAY_BARRED"
"""The HOST:PORT of a service that gives us our work. No installer may reach that host."""
_WEB_PORTS = {"http": 80, "https": 443}
_CONNECT_SECONDS = 15
_HOP_HEADER = re.compile(r"(?:proxy-[\w-]+|connection|keep-alive|host):", re.IGNORECASE)

_Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def is_elsewhere(address: str) -> bool:
    """False for an address of this machine, and for link-local ones, where metadata is served."""
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address) and ip.ipv4_mapped:
        ip = ip.ipv4_mapped
    if ip.is_loopback or ip.is_link_local or ip.is_unspecified or ip.is_multicast:
        return False
    import psutil

    own = (a.address.partition("%")[0] for nic in psutil.net_if_addrs().values() for a in nic)
    return str(ip) not in own


def _endpoint(url: SplitResult) -> tuple[str, int]:
    if not url.hostname or url.scheme not in _WEB_PORTS:
        raise ValueError("not a web address")
    return url.hostname, url.port or _WEB_PORTS[url.scheme]


class _Refused(Exception):
    pass


class Gateway:
    """`configured` is text in which the user names registries. Those may be anywhere."""

    def __init__(self, settings: Settings, configured: Iterable[str]) -> None:
        self._registries = set()
        for url in re.findall(r"https?://[^\s,]+", " ".join(configured)):
            with contextlib.suppress(ValueError):
                self._registries.add(_endpoint(urlsplit(url)))
        self._proxies = urllib.request.getproxies()
        if settings.proxy:
            self._proxies |= {"http": settings.proxy, "https": settings.proxy}
        self._no_proxy = settings.no_proxy or self._proxies.get("no", "")
        self.refused: list[str] = []
        self.unreachable: list[str] = []

    async def handle(self, client: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=client)
        with contextlib.closing(writer):
            try:
                head = await reader.readuntil(b"\r\n\r\n")
                await self._serve(head.decode("latin-1").split("\r\n")[:-2], reader, writer)
            except _Refused as refusal:
                writer.write(_status(str(refusal)))
            except (ValueError, asyncio.LimitOverrunError):
                writer.write(_status("400 Bad Request"))
            except (OSError, EOFError):
                pass

    async def _serve(
        self, head: list[str], reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        request_line, *lines = head
        if any("\n" in line or "\r" in line for line in head):
            raise ValueError("a line break in a header")
        method, target, _ = request_line.split(" ")
        tunnel = method == "CONNECT"
        url = urlsplit(f"https://{target}" if tunnel else target)
        host, port = _endpoint(url)
        authority = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        upstream = self._upstream(url.scheme, authority)
        far_reader, far_writer = await self._connect(host, port, upstream)
        with contextlib.closing(far_writer):
            if not tunnel:
                # One request a connection, since the next could be for another host.
                path = url._replace(scheme="", netloc="").geturl() or "/"
                where = f"http://{authority}{path}" if upstream else path
                kept = [line for line in lines if not _HOP_HEADER.match(line)]
                kept += [f"Host: {authority.removesuffix(':80')}", "Connection: close"]
                far_writer.write(_head(f"{method} {where} HTTP/1.1", kept, upstream))
                length = re.search(r"(?im)^content-length: *(\d{1,6})$", "\n".join(lines))
                far_writer.write(await reader.readexactly(int(length[1]) if length else 0))
                await _pump(far_reader, writer)
                return
            if upstream:
                far_writer.write(
                    _head(f"CONNECT {authority} HTTP/1.1", [f"Host: {authority}"], upstream)
                )
                if not re.match(rb"\S+ 2\d\d", await far_reader.readuntil(b"\r\n\r\n")):
                    self.unreachable.append(authority)
                    raise _Refused("502 Bad Gateway")
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await asyncio.gather(_pump(reader, far_writer), _pump(far_reader, writer))

    def _upstream(self, scheme: str, authority: str) -> SplitResult | None:
        proxy = self._proxies.get(scheme) or self._proxies.get("all")
        bypass = urllib.request.proxy_bypass_environment  # type: ignore[attr-defined]
        if not proxy or bypass(authority, {"no": self._no_proxy}):
            return None
        return urlsplit(proxy if "://" in proxy else f"http://{proxy}")

    async def _connect(self, host: str, port: int, upstream: SplitResult | None) -> _Streams:
        registry = (host, port) in self._registries
        addresses = await _resolve(host) if registry or port in _WEB_PORTS.values() else None
        if (
            addresses is None
            or not (registry or all(map(is_elsewhere, addresses)))
            or await _is_barred([host, *addresses], port, registry)
        ):
            self.refused.append(f"{host}:{port}")
            raise _Refused("403 Forbidden")
        # We connect to the very addresses that were judged, as a name can change its answer.
        routes = [(address, port) for address in addresses]
        if upstream:
            routes = [_endpoint(upstream)] if upstream.scheme in _WEB_PORTS else []
        secure = upstream is not None and upstream.scheme == "https"
        for route in routes:
            with contextlib.suppress(OSError):
                async with asyncio.timeout(_CONNECT_SECONDS):
                    return await asyncio.open_connection(*route, ssl=secure or None)
        self.unreachable.append(f"{host}:{port}")
        raise _Refused("502 Bad Gateway")


def _plain(name: str) -> str:
    return name.rstrip(".").removeprefix("::ffff:")


async def _is_barred(names: list[str], port: int, registry: bool) -> bool:
    """Its other ports may serve its web interface, so only a configured registry's is let by."""
    barred = urlsplit(f"//{os.environ.get(BARRED_VARIABLE, '')}")
    if not barred.hostname or (registry and port != barred.port):
        return False
    known = {_plain(name) for name in (barred.hostname, *await _resolve(barred.hostname))}
    return not known.isdisjoint(map(_plain, names))


async def _resolve(host: str) -> list[str]:
    """Empty for a name that is unknown here. An upstream proxy may still know it."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        return []
    # IPv4 first: a broken IPv6 route would cost a time-out on every connection.
    return list(dict.fromkeys(str(info[4][0]) for info in sorted(found, key=lambda i: i[0])))


def _head(request_line: str, headers: list[str], upstream: SplitResult | None) -> bytes:
    if upstream and upstream.username:
        login = unquote(f"{upstream.username}:{upstream.password or ''}").encode()
        headers = [*headers, f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}"]
    return "\r\n".join([request_line, *headers, "", ""]).encode("latin-1")


def _status(status: str) -> bytes:
    return f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode()


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
