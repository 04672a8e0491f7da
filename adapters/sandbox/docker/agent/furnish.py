"""Makes an image's files look like any sandbox's. All this happens before the target runs."""

import os
import posixpath
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from mcp_assay.adapters.sandbox.bubblewrap import system
from mcp_assay.adapters.sandbox.bubblewrap.root import Root
from mcp_assay.adapters.sandbox.docker.messages import USER_ID
from mcp_assay.adapters.sandbox.trace import normalise
from mcp_assay.engine.ports.sandbox import SandboxSpec, Seed

_SCRATCH = ("/etc", "/home", "/media", "/mnt", "/opt", "/root", "/run", "/srv", "/var")
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/proc", "/sys", "/dev")
_HIDDEN = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-")


def furnish(root: Root, spec: SandboxSpec) -> None:
    basics = [
        replace(seed, content=seed.content.replace(b":%d" % system.USER_ID, b":%d" % USER_ID))
        if seed.path in ("/etc/passwd", "/etc/group")
        else seed
        for seed in system.system_seeds(spec.network)
    ]
    seeds = [*basics, *spec.seeds]
    runtimes = (mount.inside for mount in spec.mounts if mount.mode == "runtime")
    locked = [*_SYSTEM, sys.prefix, *runtimes]
    folders = [*_SCRATCH, spec.cwd, *(seed.path for seed in seeds if seed.kind == "directory")]
    folders += [posixpath.dirname(seed.path) for seed in seeds]
    folders += [posixpath.dirname(mount.inside) for mount in spec.mounts]
    for folder in {above for each in set(folders) for above in _upwards(normalise(each))}:
        if not any(f"{folder}/".startswith(f"{top}/") for top in locked):
            _share(folder)
    for path in _HIDDEN:
        with suppress(OSError):
            os.unlink(path)
    root.plant([seed for seed in seeds if not _overwritten(root, seed)])
    root.plant([Seed(root.resolve(spec.cwd), "directory")])


def _upwards(folder: str) -> Iterator[str]:
    yield folder
    while folder != (folder := posixpath.dirname(folder)):
        yield folder


def _share(folder: str) -> None:
    """The target may add to it. The sticky bit keeps it from replacing what is root's."""
    with suppress(OSError, ValueError):
        status = os.lstat(folder)
        is_shared = status.st_uid == USER_ID or status.st_mode & stat.S_IWOTH
        if stat.S_ISDIR(status.st_mode) and not is_shared:
            os.chown(folder, 0, USER_ID)
            os.chmod(folder, 0o1775)


def _overwritten(root: Root, seed: Seed) -> bool:
    """Puts a seed in the place of one of the image's own files, which only root may do."""
    with suppress(OSError, ValueError):
        path = normalise(seed.path)
        folder = posixpath.dirname(path)
        status = os.lstat(path)
        if status.st_uid == USER_ID and not os.path.ismount(path):
            return False
        if stat.S_ISDIR(status.st_mode) or root.resolve(folder) != folder:
            return False
        with suppress(OSError):  # The engine mounts /etc/hosts, so that is written in place.
            os.unlink(path)
        if seed.kind in ("file", "program"):
            with open(path, "wb") as file:
                file.write(seed.content)
            os.chown(path, USER_ID, USER_ID)
            os.chmod(path, 0o755 if seed.kind == "program" else 0o644)
            return True
    return False
