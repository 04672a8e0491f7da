"""Measures a sandbox through its own /proc, which lists its processes and no others."""

import os
import re
import struct
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from mcp_assay.adapters.sandbox.bubblewrap.waits import Waits
from mcp_assay.engine.core.effects import Usage
from mcp_assay.engine.ports.sandbox import Limits

_PEAK = re.compile(rb"\nVmHWM:\s+(\d+)")
_RESIDENT = re.compile(rb"\nVmRSS:\s+(\d+)")
_SHARE = re.compile(rb"\nPss:\s+(\d+)")
# Fields of /proc/PID/stat, counted from the one after the name.
_STATE, _CPU, _THREADS = 0, slice(11, 15), 17


def too_many_tasks(limits: Limits) -> str:
    return f"The target went over its cap of {limits.processes} processes and threads."


def filled_disk(limits: Limits) -> str:
    return f"The target filled its disk cap of {limits.disk_bytes >> 20} MiB."


class Meter:
    def __init__(self, root: int, limits: Limits, ours: Collection[str] = ()) -> None:
        """`ours` are the ids of processes there that are not the target's."""
        self._root = root
        self._ours = ours
        self._proc = os.open("proc", os.O_RDONLY | os.O_DIRECTORY, dir_fd=root)
        self._dev = os.open("dev", os.O_PATH, dir_fd=root)
        self._limits = limits
        self._deadline = time.monotonic() + limits.seconds
        self._tasks = 0
        self._resident: dict[str, int] = {}
        self._waits = Waits(self._read)
        self.usage = Usage()

    def close(self) -> None:
        os.close(self._proc)
        os.close(self._dev)

    def measure(self) -> Usage:
        ticks = peak = self._tasks = 0
        self._resident = {}
        for pid in set(filter(str.isdigit, os.listdir(self._proc))).difference(self._ours):
            with suppress(OSError, IndexError):  # It ended meanwhile.
                fields = self._read(f"{pid}/stat").rpartition(b")")[2].split()
                ticks += sum(map(int, fields[_CPU]))
                self._tasks += int(fields[_THREADS]) if pid != "1" else 0
                if fields[_STATE] == b"Z":
                    # A leader that has ended shows no memory, though its threads may live on.
                    threads = os.listdir(f"/proc/self/fd/{self._proc}/{pid}/task")
                    pid = f"{pid}/task/{threads[-1]}"
                status = self._read(f"{pid}/status")
                self._resident[pid] = _kibibytes(_RESIDENT, status)
                peak = max(peak, _kibibytes(_PEAK, status))
        memory = sum(self._resident.values())
        self.usage = Usage(
            max(ticks / os.sysconf("SC_CLK_TCK"), self.usage.cpu_seconds),
            memory,
            max(peak, memory, self.usage.peak_memory_bytes),
        )
        return self.usage

    def measure_threads(self) -> Usage:
        """What `measure` gives, and what only a look at each thread tells."""
        usage, waits, nanoseconds = self.measure(), [], 0
        for pid in {entry.partition("/")[0] for entry in self._resident}:
            with suppress(OSError):
                for thread in self._own_threads(pid):
                    task = f"{pid}/task/{thread}"
                    with suppress(OSError, ValueError, IndexError):
                        nanoseconds += int(self._read(f"{task}/schedstat").split()[0])
                    with suppress(OSError, ValueError, IndexError, OverflowError, struct.error):
                        waits.append((int(thread), self._waits.seconds_left(task)))
        return replace(usage, waits=waits, thread_seconds=nanoseconds / 1e9)

    def _own_threads(self, pid: str) -> list[str]:
        """The first that Node starts only times V8's housekeeping, and never runs a script."""
        threads = os.listdir(f"/proc/self/fd/{self._proc}/{pid}/task")
        with suppress(OSError):
            if os.readlink(f"{pid}/exe", dir_fd=self._proc).endswith("/node"):
                del threads[1:2]
        return threads

    def broken_cap(self) -> str:
        limits = self._limits
        if self.measure().memory_bytes > limits.memory_bytes and self._memory_is_over():
            return f"The target went over its memory cap of {limits.memory_bytes >> 20} MiB."
        if self._tasks > limits.processes:
            return too_many_tasks(limits)
        if time.monotonic() > self._deadline:
            return f"The target went over its time cap of {limits.seconds:g} s."
        return self.full_disk()

    def full_disk(self) -> str:
        for place in (self._root, self._dev):
            status = os.statvfs(place)
            if not status.f_bavail or not status.f_favail:
                return filled_disk(self._limits)
        return ""

    def _memory_is_over(self) -> bool:
        """Slower and fairer: a page that forks share counts once."""
        total = 0
        for pid, resident in self._resident.items():
            try:
                total += _kibibytes(_SHARE, self._read(f"{pid}/smaps_rollup"))
            except OSError:
                total += resident
        return total > self._limits.memory_bytes

    def _read(self, path: str, size: int = 8192, offset: int = 0) -> bytes:
        descriptor = os.open(path, os.O_RDONLY, dir_fd=self._proc)
        try:
            return os.pread(descriptor, size, offset)
        finally:
            os.close(descriptor)


def _kibibytes(field: re.Pattern[bytes], text: bytes) -> int:
    match = field.search(text)
    return int(match[1]) << 10 if match else 0
