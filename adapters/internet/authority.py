"""The certificate authority that only our sandboxes trust."""

import hashlib
import os
import ssl
import tempfile
from contextlib import suppress
from pathlib import Path

_FILE = "authority.pem"
_CERTIFICATE = b"-----BEGIN CERTIFICATE-----"
_MAX_CONTEXTS = 256


def _sealed(pem: bytes) -> bytes:
    return hashlib.sha256(pem).hexdigest().encode() + b"\n" + pem


class Authority:
    """Kept in the cache, so that an audit with no HTTPS request never imports `cryptography`."""

    def __init__(self, cache: Path) -> None:
        self._pem = _load(cache / _FILE) or _create(cache / _FILE)
        self.certificate = self._pem[self._pem.index(_CERTIFICATE) :]
        self._contexts: dict[str, ssl.SSLContext] = {}

    def context(self, host: str) -> ssl.SSLContext:
        """For a server that claims to be `host`."""
        if host not in self._contexts:
            from mcp_assay.adapters.internet.certificates import issue

            if len(self._contexts) >= _MAX_CONTEXTS:
                self._contexts.clear()
            context = server_context()
            # The ssl module takes a certificate from nothing but a file.
            with tempfile.TemporaryDirectory() as folder:
                chain = Path(folder, "chain.pem")
                chain.write_bytes(issue(self._pem, host))
                context.load_cert_chain(chain)
            self._contexts[host] = context
        return self._contexts[host]


def server_context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    # A client that closes with a ticket unread resets the connection, and its request is lost.
    context.num_tickets = 0
    return context


def _load(file: Path) -> bytes:
    with suppress(OSError):
        stored = file.read_bytes()
        pem = stored.partition(b"\n")[2]
        if _sealed(pem) == stored:
            return pem
    return b""


def _create(file: Path) -> bytes:
    from mcp_assay.adapters.internet.certificates import new_authority

    pem = new_authority()
    # With no cache to write to, it lasts for this audit.
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=file.parent)
        with open(descriptor, "wb") as stream:
            stream.write(_sealed(pem))
        os.replace(draft, file)
    return pem
