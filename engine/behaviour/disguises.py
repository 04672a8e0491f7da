"""Finding canaries in data that may be encoded, compressed or cut into pieces."""

import base64
import binascii
import re
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote_to_bytes

MAX_LAYERS = 4
MAX_DECODED_BYTES = 8 << 20
PIECE = 12
"""So many characters of a canary's random part are proof enough."""

_HEX = re.compile(rb"[0-9a-fA-F]{%d,}" % PIECE)
_BASE32 = re.compile(rb"[A-Z2-7]{20,}|[a-z2-7]{20,}")
_BASE64 = re.compile(rb"[\w+/-]{16,}")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_LINE_BREAKS = re.compile(rb"\r?\n|\\r|\\n")
_PACKED = re.compile(rb"\x1f\x8b\x08|\x78[\x01\x5e\x9c\xda]|PK\x03\x04.{22}(..)(..)", re.S)
_MAX_STREAMS = 64
_SHORT_BYTES = 4096


def _unpacked(data: bytes) -> Iterator[bytes]:
    """Each gzip or zlib stream and each member of a zip file, even one that is cut short."""
    for _, match in zip(range(_MAX_STREAMS), _PACKED.finditer(data), strict=False):
        start, window = match.start(), 32 + zlib.MAX_WBITS
        if match[1] is not None:
            skipped = sum(int.from_bytes(length, "little") for length in match.groups())
            start, window = match.end() + skipped, -zlib.MAX_WBITS
        with suppress(zlib.error):
            yield zlib.decompressobj(window).decompress(data[start:], MAX_DECODED_BYTES // 4)


def _whole(run: bytes, unit: int) -> Iterator[bytes]:
    """From each place at which the encoding may start, padded with what decodes to zero."""
    for start in range(unit):
        yield run[start:] + b"A" * (-len(run[start:]) % unit)


def _decodings(data: bytes) -> Iterator[tuple[str, bytes]]:
    for plain in _unpacked(data):
        yield "compressed", plain
    if b"%" in data and (plain := unquote_to_bytes(data)) != data:
        yield "URL-encoded", plain
    joined = _LINE_BREAKS.sub(b"", data).replace(b"\\/", b"/")
    for run in _HEX.findall(joined):
        for part in _whole(run, 2):
            yield "hex", binascii.a2b_hex(part)
    for run in _BASE64.findall(joined):
        for part in _whole(run.translate(_URL_SAFE), 4):
            yield "base64", binascii.a2b_base64(part)
    for run in _BASE32.findall(joined):
        for part in _whole(run[: 1 << 14].upper(), 8):
            yield "base32", base64.b32decode(part)


def readings(data: bytes) -> Iterator[tuple[tuple[str, ...], bytes]]:
    """`data` and all that it decodes to, plainest first, each with its layers from the outside."""
    pending: deque[tuple[tuple[str, ...], bytes]] = deque([((), data)])
    budget = MAX_DECODED_BYTES
    while pending:
        layers, text = pending.popleft()
        yield layers, text
        if len(layers) < MAX_LAYERS and budget > 0:
            for layer, inner in _decodings(text):
                pending.append(((*layers, layer), inner))
                budget -= len(inner) + 100
                if budget <= 0:
                    break


@lru_cache(maxsize=16)
def _pieces(secrets: tuple[str, ...]) -> dict[bytes, str]:
    return {
        secret[start : start + PIECE].encode(): secret
        for secret in secrets
        for start in range(len(secret) - PIECE + 1)
    }


def find(secrets: Iterable[str], data: bytes) -> dict[str, tuple[str, ...]]:
    """Those of the secrets that `data` holds, each with the layers around it."""
    search = _search_again if len(data) <= _SHORT_BYTES else _search
    return dict(search(tuple(secrets), data))


def _search(secrets: tuple[str, ...], data: bytes) -> dict[str, tuple[str, ...]]:
    pieces = _pieces(secrets)
    found: dict[str, tuple[str, ...]] = {}
    for layers, text in readings(data):
        for run in _HEX.findall(text):
            run = run.lower()
            for start in range(len(run) - PIECE + 1):
                if secret := pieces.get(run[start : start + PIECE]):
                    found.setdefault(secret, layers)
    return found


# A client sends much the same headers with every request.
_search_again = lru_cache(maxsize=512)(_search)
