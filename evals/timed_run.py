"""Runs `mcp-assay run`, and measures from outside where its time and memory go. Linux only.

Only progress lines and /proc are read, so any release can be measured.
"""

import os
import re
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mcp_assay.engine.core.model import Report
from mcp_assay.evals.drive import AuditFailed, home_in

SAMPLE_EVERY = 0.1
PARTS = ("install", "start", "reach", "probe", "verify")
_PART_OF_PHASE = {
    "prepare": "install",
    "start": "start",
    "install": "start",  # Install scripts are watched in every audit.
    "reach": "reach",
    "verify": "verify",
    **dict.fromkeys(("probe", "chain", "widen", "survey"), "probe"),
}
_PROGRESS = re.compile(r"mcp-assay: (\w+)(: )?")


@dataclass
class Costs:
    clock: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Seconds for each of `PARTS`."""
    cpu: dict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))
    """For ours, tracer and target, the seconds of each process when it was last seen."""
    megabytes: float = 0
    """The peak of our processes, tracers too. A page that a fork shares with us counts once."""

    @property
    def seconds(self) -> float:
        """Without the install."""
        return sum(seconds for part, seconds in self.clock.items() if part != "install")

    @property
    def sandboxes(self) -> int:
        return len(self.cpu["tracer"])

    def cpu_of(self, *whose: str) -> float:
        return sum(sum(self.cpu[who].values()) for who in whose or list(self.cpu))


def _family(pid: int) -> Iterator[int]:
    yield pid
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            with suppress(OSError):
                yield from _family(int(child))


def _command(pid: int) -> bytes:
    return Path(f"/proc/{pid}/cmdline").read_bytes()


def _private_bytes(pid: int) -> int:
    sizes = re.findall(r"Private_\w+: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
    return sum(map(int, sizes)) << 10


def _sample(root: int, costs: Costs) -> None:
    outside, resident = os.readlink("/proc/self/ns/mnt"), 0
    for pid in _family(root):
        with suppress(OSError):
            name, _, rest = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")
            fields = rest.split()
            is_ours = pid == root or os.readlink(f"/proc/{pid}/ns/mnt") == outside
            who = "tracer" if name.endswith("(strace") else "ours" if is_ours else "target"
            for seen in costs.cpu.values():  # An exec may have made it another's.
                seen.pop(pid, None)
            costs.cpu[who][pid] = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
            if is_ours and pid != root and _command(pid) == _command(root):
                resident += _private_bytes(pid)
            elif is_ours:
                resident += int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
    costs.megabytes = max(costs.megabytes, resident / 1e6)


def split_time(lines: Iterable[tuple[float, str]], ended: float) -> defaultdict[str, float]:
    """Each line comes with the seconds since the launch."""
    clock: defaultdict[str, float] = defaultdict(float)
    part, since = "start", 0.0
    for at, line in lines:
        phase = _PROGRESS.match(line)
        # With nothing to install, the prepare step has no detail to tell.
        if phase and phase[1] in _PART_OF_PHASE and (phase[2] or phase[1] != "prepare"):
            clock[part] += at - since
            part, since = _PART_OF_PHASE[phase[1]], at
    clock[part] += ended - since
    return clock


def timed_run(
    program: Sequence[str], options: Sequence[str], command: Sequence[str], scratch: Path
) -> tuple[Report, Costs]:
    """A run that failed has a report too."""
    output, costs, stop = scratch / "report.json", Costs(), threading.Event()
    started = time.monotonic()
    with subprocess.Popen(
        [*program, "run", f"--output={output}", *options, "--", *command],
        cwd=scratch,
        env=os.environ | {"MCP_ASSAY_HOME": str(home_in(scratch))},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        errors="replace",
    ) as process:

        def watch() -> None:
            while not stop.wait(SAMPLE_EVERY):
                with suppress(OSError):
                    _sample(process.pid, costs)

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            lines = [(time.monotonic() - started, line) for line in process.stderr or ()]
        finally:
            stop.set()
            watcher.join()
    costs.clock = split_time(lines, time.monotonic() - started)
    if not output.exists():
        raise AuditFailed("".join(line for _, line in lines[-5:]).strip())
    return Report.model_validate_json(output.read_bytes()), costs
