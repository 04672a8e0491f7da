"""A sandbox's files, reached from outside. The kernel is never left to follow a symlink here:
an absolute one would lead to the host's files."""

import os
import posixpath
import shutil
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby

from mcp_assay.adapters.sandbox.bubblewrap.linux import acting_as
from mcp_assay.adapters.sandbox.trace import normalise
from mcp_assay.engine.ports.sandbox import Seed

_FOLDER = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW if sys.platform == "linux" else 0
_MAX_STEPS = 64  # A maze of links must not hold us up.


class Root:
    def __init__(self, init_pid: int, owner: int | None) -> None:
        self.descriptor = os.open(f"/proc/{init_pid}/root", os.O_PATH | os.O_DIRECTORY)
        self._owner = owner

    def close(self) -> None:
        os.close(self.descriptor)

    def plant(self, seeds: Iterable[Seed]) -> None:
        with acting_as(self._owner):
            for parent, siblings in groupby(seeds, lambda seed: _split(seed.path)[0]):
                try:
                    folder = self._make_folder(parent)
                except (OSError, ValueError):
                    continue
                for seed in siblings:
                    with suppress(OSError, ValueError, RecursionError):
                        _put(folder, _split(seed.path)[1], seed)
                os.close(folder)

    def resolve(self, path: str) -> str:
        """Where `path` leads now. From a part that is missing, the rest is taken as written."""
        pending = path.encode(errors="replace").split(b"/")[::-1]
        walked: list[tuple[bytes, int]] = []

        def climb(levels: int) -> None:
            for _ in range(min(levels, len(walked))):
                os.close(walked.pop()[1])

        for _ in range(_MAX_STEPS):
            if not pending:
                break
            name = pending.pop()
            parent = walked[-1][1] if walked else self.descriptor
            if name in (b"", b".", b".."):
                climb(name == b"..")
                continue
            try:
                walked.append((name, os.open(name, _FOLDER, dir_fd=parent)))
            except (OSError, ValueError):
                try:
                    target = os.readlink(name, dir_fd=parent)
                except (OSError, ValueError):
                    pending.append(name)
                    break
                pending += target.split(b"/")[::-1]
                climb(len(walked) if target.startswith(b"/") else 0)
        parts = [*(name for name, _ in walked), *reversed(pending)]
        climb(len(walked))
        return normalise("/" + b"/".join(parts).decode(errors="replace"))

    def _make_folder(self, path: str) -> int:
        folder = os.dup(self.descriptor)
        for name in filter(None, path.split("/")):
            parent = folder
            try:
                folder = os.open(name, _FOLDER, dir_fd=parent)
            except FileNotFoundError:
                os.mkdir(name, 0o755, dir_fd=parent)
                folder = os.open(name, _FOLDER, dir_fd=parent)
            finally:
                os.close(parent)
        return folder


def _split(path: str) -> tuple[str, str]:
    return posixpath.split(normalise("/" + path))


def _put(folder: int, name: str, seed: Seed) -> None:
    with suppress(FileNotFoundError):
        if not stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
            os.unlink(name, dir_fd=folder)
        elif seed.kind == "directory":
            return
        else:
            shutil.rmtree(name, dir_fd=folder)
    if seed.kind == "directory":
        os.mkdir(name, 0o755, dir_fd=folder)
    elif seed.kind == "symlink":
        os.symlink(seed.content, name, dir_fd=folder)
    elif seed.kind != "absent":
        mode = 0o755 if seed.kind == "program" else 0o644
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)
        try:
            os.write(descriptor, seed.content)
        finally:
            os.close(descriptor)
