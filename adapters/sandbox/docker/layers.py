"""Gets mounts into containers: small ones go to each, large ones once into an image.

An image of packages is kept for later audits, for as long as the packages are. An image of the
user's own files goes when we do.
"""

import hashlib
import io
import json
import os
import socket
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mcp_assay.adapters.sandbox.docker.archive import Listing, list_mounts
from mcp_assay.adapters.sandbox.docker.container import new_name
from mcp_assay.adapters.sandbox.docker.engine import (
    OWNER_LABEL,
    doing,
    our_label,
    remove_container,
    remove_image,
)
from mcp_assay.adapters.sandbox.docker.image import find
from mcp_assay.engine.ports.sandbox import Mount, Progress

if TYPE_CHECKING:
    from docker import APIClient

SMALL_FILES, SMALL_BYTES = 600, 8 << 20
SOURCES_LABEL = "mcp-assay.sources"
"""On an image of packages: this machine's name, then the folders that it was made from."""
_CONTENT_LABEL = "mcp-assay.content"
_REPOSITORY = "mcp-assay-package"
_KEEP_SECONDS = 14 * 86400


@dataclass(frozen=True)
class Stock:
    image: str
    archive: bytes
    """To be unpacked in each container."""


def _is_large(listing: Listing) -> bool:
    return len(listing.members) > SMALL_FILES or listing.size > SMALL_BYTES


class Layers:
    """Its methods block."""

    def __init__(self, api: "APIClient", base: str, progress: Progress) -> None:
        self._api = api
        self._base = base
        self._progress = progress
        self._temporary: list[str] = []

    def stock(self, mounts: Sequence[Mount]) -> Stock:
        lasting = [mount for mount in mounts if mount.mode != "data"]
        packages = list_mounts(lasting, mounts)
        rest = list_mounts([mount for mount in mounts if mount.mode == "data"], mounts)
        image = self._base
        if _is_large(packages):
            image = self._package_image(packages, [mount.host for mount in lasting])
        else:
            rest = Listing(rest.members + packages.members, rest.size + packages.size)
        if _is_large(rest):
            image = self._commit(image, rest, our_label() | {SOURCES_LABEL: ""})
            self._temporary.append(image)
            rest = Listing()
        archive = io.BytesIO()
        if rest.members:
            rest.write(archive)
        return Stock(image, archive.getvalue())

    def remove_temporary(self) -> None:
        for image in self._temporary:
            with suppress(Exception):
                for container in self._api.containers(all=True, filters={"ancestor": image}):
                    remove_container(self._api, container["Id"])
            remove_image(self._api, image)

    def _package_image(self, listing: Listing, folders: list[str]) -> str:
        sources = json.dumps([socket.gethostname(), *folders])
        tag = hashlib.sha256(f"{self._base} {sources}".encode()).hexdigest()[:24]
        labels = {OWNER_LABEL: "", SOURCES_LABEL: sources, _CONTENT_LABEL: listing.digest()}
        with doing("look up an image"):
            known = find(self._api, f"{_REPOSITORY}:{tag}")
        if known and labels.items() <= (known["Config"]["Labels"] or {}).items():
            return str(known["Id"])
        return self._commit(self._base, listing, labels, tag)

    def _commit(self, base: str, listing: Listing, labels: dict[str, str], tag: str = "") -> str:
        self._progress(f"Copying {len(listing.members):,} files into Docker")
        api, name = self._api, new_name()
        with tempfile.TemporaryFile() as archive:
            listing.write(archive)
            archive.seek(0)
            with doing("take the target's files"):
                try:
                    api.create_container(
                        base, ["true"], name=name, labels=our_label(), use_config_proxy=False
                    )
                    api.put_archive(name, "/", archive)
                    repository = _REPOSITORY if tag else None
                    made = api.commit(name, repository, tag or None, conf={"Labels": labels})
                    return str(made["Id"])
                finally:
                    remove_container(api, name)


def _is_stale(image: dict[str, Any]) -> bool:
    try:
        machine, *folders = json.loads(image["Labels"][SOURCES_LABEL])
    except (ValueError, TypeError, KeyError):
        return False
    tagged = any(tag.startswith(_REPOSITORY) for tag in image["RepoTags"] or ())
    if time.time() - image["Created"] > (_KEEP_SECONDS if tagged else 3600):
        return True
    return machine == socket.gethostname() and not all(map(os.path.exists, folders))


def remove_stale(api: "APIClient") -> None:
    """Images of packages that have left the cache, or are old, or were replaced a while ago."""
    for image in filter(_is_stale, api.images(filters={"label": SOURCES_LABEL})):
        remove_image(api, image["Id"])
