"""Times an audit of a cached release of server-filesystem, and measures our processes' memory."""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from mcp_assay.evals.drive import AuditFailed, audit_by_cli, audit_by_mcp, serving
from mcp_assay.evals.twins.catalog import make_workspace

RELEASE = "@modelcontextprotocol/server-filesystem@2026.8.31"
MAX_SECONDS = 10
MAX_MEGABYTES = 300
SAMPLE_EVERY = 0.05


def _our_megabytes() -> float:
    """All that we started outside the sandbox, tracers too. Shared pages count once each."""
    outside, total = os.readlink("/proc/self/ns/mnt"), 0
    for process in psutil.Process().children(recursive=True):
        with suppress(OSError, psutil.Error):
            if os.readlink(f"/proc/{process.pid}/ns/mnt") == outside:
                total += process.memory_info().rss
    return total / 1e6


@contextmanager
def memory_samples() -> Iterator[list[float]]:
    samples: list[float] = []
    stop = threading.Event()

    def watch() -> None:
        while not stop.wait(SAMPLE_EVERY):
            samples.append(_our_megabytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        stop.set()
        watcher.join()


def by_cli(command: list[str], scratch: Path) -> float:
    started = time.monotonic()
    report = audit_by_cli(command, scratch)
    if report.status != "completed":
        raise AuditFailed(f"The run was {report.status}: {report.gaps}")
    return time.monotonic() - started


def by_mcp(command: list[str], scratch: Path) -> float:
    async def timed() -> float:
        async with serving(scratch, scratch / "work") as client:
            started = time.monotonic()
            await audit_by_mcp(client, command)
            return time.monotonic() - started

    return asyncio.run(timed())


def once(face: Callable[[list[str], Path], float]) -> float:
    with tempfile.TemporaryDirectory(prefix="mcp-assay-bench-") as name:
        root = make_workspace(Path(name), repository=False)
        return face(["npx", "-y", RELEASE, str(root)], Path(name))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5, choices=range(1, 101), metavar="N")
    runs = parser.parse_args().runs
    if sys.platform != "linux":
        parser.error("this benchmark reads /proc, so it needs Linux")
    once(by_cli)  # Fills the package cache.
    met = True
    for name, face in (("mcp-assay run", by_cli), ("MCP tools", by_mcp)):
        seconds = [once(face) for _ in range(runs)]
        # Sampling takes CPU, so it gets a run of its own.
        with memory_samples() as samples:
            once(face)
        median, peak = statistics.median(seconds), max(samples)
        print(
            f"{name}: median {median:.2f} s of {runs} ({min(seconds):.2f} to {max(seconds):.2f}),"
            f" peak {peak:.0f} MB"
        )
        met &= median < MAX_SECONDS and peak < MAX_MEGABYTES
    print(f"Under {MAX_SECONDS} s and {MAX_MEGABYTES} MB: {'yes' if met else 'NO'}")
    return int(not met)


if __name__ == "__main__":
    try:
        raise SystemExit(main())
    except AuditFailed as error:
        sys.exit(f"The audit failed: {error}")
