"""The disk cap of a container, whose writable layer most engines cannot limit."""

import glob
import os
import stat
import time
from collections.abc import Collection, Iterator
from contextlib import suppress

from mcp_assay.adapters.sandbox.bubblewrap.meter import Meter, filled_disk
from mcp_assay.adapters.sandbox.docker.messages import USER_ID
from mcp_assay.engine.ports.sandbox import SandboxSpec

_BYTES_PER_FILE = 2048
_NOT_WRITABLE = {"/proc", "/sys", "/usr"}
_CLOCK_TICK_NS = 10_000_000


def _free_bytes() -> int:
    disks = map(os.statvfs, ("/", "/dev/shm"))
    return sum(disk.f_bfree * disk.f_frsize + disk.f_ffree * _BYTES_PER_FILE for disk in disks)


class ContainerMeter(Meter):
    """The disk is shared, so a fall in its free space only says when counting is worth while."""

    def __init__(self, root: int, spec: SandboxSpec, ours: Collection[str]) -> None:
        super().__init__(root, spec.limits, ours)
        self._tops = ["/", *(m.inside for m in spec.mounts if m.inside.startswith("/usr/"))]
        self._since = time.time_ns() - _CLOCK_TICK_NS
        self._free = _free_bytes()
        self._at_most = 0

    def doubt(self) -> None:
        """Count at the next look."""
        self._at_most = self._limits.disk_bytes

    def full_disk(self) -> str:
        free, before = _free_bytes(), self._free
        self._free = free
        self._at_most += max(before - free, 0)
        if self._at_most < self._limits.disk_bytes:
            return ""
        written = {
            (file.st_dev, file.st_ino): max(file.st_blocks * 512, _BYTES_PER_FILE)
            for file in self._files()
            if file.st_uid == USER_ID and file.st_ctime_ns >= self._since
        }
        self._at_most = sum(written.values())
        return filled_disk(self._limits) if self._at_most >= self._limits.disk_bytes else ""

    def _files(self) -> Iterator[os.stat_result]:
        for descriptor in glob.glob("/proc/[0-9]*/fd/*"):  # A deleted file may still be open.
            with suppress(OSError):
                if stat.S_ISREG((file := os.stat(descriptor)).st_mode):
                    yield file
        pending = list(self._tops)
        while pending:
            with suppress(OSError), os.scandir(pending.pop()) as entries:
                for entry in entries:
                    with suppress(OSError):
                        yield entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False) and entry.path not in _NOT_WRITABLE:
                        pending.append(entry.path)
