"""Puts mounts in place, from a forked child, while the program is held at the gate.

Each is first bound under STAGE: by bubblewrap for an ordinary user, and here for root, whose
folders the target's id may not reach. We mount overlays ourselves, so that they work with any
release of bubblewrap and their writes count towards the disk cap.
"""

import errno
import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from mcp_assay.adapters.sandbox.bubblewrap import linux
from mcp_assay.adapters.sandbox.bubblewrap.namespaces import Namespaces, id_mapping
from mcp_assay.adapters.sandbox.bubblewrap.system import is_system
from mcp_assay.engine.ports.sandbox import Seed

STAGE = "/.stage"
MAX_COPY_BYTES = 2 << 30
_BYTES_PER_FILE = 2048
_SAFE = linux.MS_NOSUID | linux.MS_NODEV
_BIND = linux.MS_BIND | linux.MS_REC


@dataclass
class Placement:
    host: str
    inside: str
    staged: str
    method: Literal["read_only", "overlay", "copy", "writable"]
    is_folder: bool
    masked: Sequence[str] = ()
    copied: bool = False
    """Whether `staged` is a copy already."""


def stage_as_root(
    placements: Sequence[Placement], init_pid: int, namespaces: Namespaces, owner: int
) -> None:
    mappings: dict[tuple[int, int], int] = {}
    trees: list[tuple[Placement, int]] = []
    for placement in placements:
        host, method = placement.host, placement.method
        tree, status = None, os.stat(host)
        if method in ("overlay", "copy") or (method == "read_only" and not is_system(host)):
            ids = status.st_uid, status.st_gid
            with suppress(OSError):  # Not every file system can map ids.
                mappings[ids] = mappings.get(ids) or id_mapping(*ids, owner)
                tree = linux.clone_tree(host, writable=False, idmap=mappings[ids])
        is_public = method == "read_only" and (status.st_mode & stat.S_IROTH or is_system(host))
        if tree is None and (is_public or method == "writable"):
            tree = linux.clone_tree(host, writable=method == "writable")
        if tree is None:
            _copy(host, f"/proc/{init_pid}/root{placement.staged}", owner)
            placement.copied = True
        else:
            trees.append((placement, tree))
    linux.setns(namespaces.mount)
    for placement, tree in trees:
        with linux.acting_as(owner):
            _make_place(placement.staged, placement.is_folder)
        linux.attach_tree(tree, placement.staged)


def place(placement: Placement) -> None:
    staged, inside = placement.staged, placement.inside
    _make_place(inside, placement.is_folder)
    if placement.method in ("read_only", "writable") or (placement.copied and placement.is_folder):
        linux.mount(staged, inside, flags=_BIND)
        if placement.method == "read_only" and placement.copied:
            linux.mount(
                "", inside, flags=linux.MS_REMOUNT | linux.MS_BIND | linux.MS_RDONLY | _SAFE
            )
    elif not placement.is_folder and _removed(inside):
        _copy(staged, inside)
    elif placement.method == "copy" or not _overlay(staged, inside):
        _copy(staged, f"{staged}.copy")
        linux.mount(f"{staged}.copy", inside, flags=_BIND)
    for name in placement.masked:
        path = os.path.join(inside, name) if name else inside
        if _removed(path):
            _make_place(path, is_folder=False)
        else:
            cover(Seed(path))


def cover(seed: Seed) -> None:
    """Lays a file, or an empty folder, over one that cannot be replaced."""
    if os.path.isdir(seed.path):
        linux.mount("tmpfs", seed.path, "tmpfs", _SAFE | linux.MS_RDONLY, "mode=755")
    elif os.path.exists(seed.path):
        source = f"{STAGE}/{os.urandom(8).hex()}"
        with open(source, "wb") as file:
            file.write(seed.content)
        os.chmod(source, 0o755 if seed.kind == "program" else 0o644)
        linux.mount(source, seed.path, flags=_BIND)


def cap_disk(place: str, free_bytes: int) -> None:
    status = os.statvfs(place)
    size = (status.f_blocks - status.f_bfree) * status.f_frsize + free_bytes
    files = status.f_files - status.f_ffree + max(free_bytes // _BYTES_PER_FILE, 4096)
    linux.mount("", place, "", linux.MS_REMOUNT | _SAFE, f"size={size},nr_inodes={files}")


def _overlay(staged: str, inside: str) -> bool:
    os.mkdir(f"{staged}.upper")
    os.mkdir(f"{staged}.work")
    layers = f"lowerdir={staged},upperdir={staged}.upper,workdir={staged}.work,userxattr"
    try:
        linux.mount("overlay", inside, "overlay", _SAFE, layers)
    except OSError:
        return False
    return True


def _removed(path: str) -> bool:
    try:
        os.unlink(path)
    except OSError:
        return False
    return True


def _make_place(path: str, is_folder: bool) -> None:
    os.makedirs(path if is_folder else os.path.dirname(path), exist_ok=True)
    if not os.path.exists(path):
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o644))


def _copy(source: str, destination: str, owner: int | None = None) -> None:
    """Leaves out sockets, pipes, devices and what we may not read."""
    pending = [(source, destination)]
    total = 0
    while pending:
        old, new = pending.pop()
        with suppress(PermissionError, FileNotFoundError):
            status = os.lstat(old)
            total += status.st_size
            if total > MAX_COPY_BYTES:
                raise OSError(
                    errno.EFBIG, f"A mount to be copied is over {MAX_COPY_BYTES >> 30} GiB"
                )
            if stat.S_ISDIR(status.st_mode):
                with linux.acting_as(owner):
                    os.mkdir(new, status.st_mode & 0o777 | 0o700)
                pending += [(f"{old}/{name}", f"{new}/{name}") for name in os.listdir(old)]
            elif stat.S_ISLNK(status.st_mode):
                target = os.readlink(old)
                with linux.acting_as(owner):
                    os.symlink(target, new)
            elif stat.S_ISREG(status.st_mode):
                with open(old, "rb") as reader, linux.acting_as(owner), open(new, "xb") as writer:
                    while os.sendfile(writer.fileno(), reader.fileno(), None, 1 << 30):
                        pass
                    os.chmod(new, status.st_mode & 0o777)
                    os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
