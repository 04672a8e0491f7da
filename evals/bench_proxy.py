"""Measures the proxy's round trip, start-up and memory: python -m mcp_assay.evals.bench_proxy

Logging, rules, rotation and the default detectors are on. Exits 1 if a target is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from mcp_assay.evals import proxy_stub

MAX_RATIO = 3
MAX_START_SECONDS = 0.3
MAX_MEGABYTES = 60
MAX_GROWTH_MEGABYTES = 2
BLOCK = 100
SERVER = [sys.executable, proxy_stub.__file__]
CONFIG = """\
policy:
  rbac:
    rules:
      - {client: "*", deny: ["shell_exec", "delete_*"]}
sinks:
  jsonl: {max_size: 50MB, keep: 1}
"""


class Session:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self._input, self._output = process.stdin, process.stdout
        self._process = psutil.Process(process.pid)
        self._count = 0

    def ask(self, method: str, params: dict[str, Any]) -> float:
        """Gives the seconds from writing the request to reading its reply."""
        self._count += 1
        request = {"jsonrpc": "2.0", "id": self._count, "method": method, "params": params}
        line = json.dumps(request).encode() + b"\n"
        started = time.perf_counter()
        self._input.write(line)
        self._input.flush()
        reply = self._output.readline()
        seconds = time.perf_counter() - started
        if b'"result"' not in reply:
            raise SystemExit(f"Unexpected reply: {reply!r}")
        return seconds

    def call(self) -> float:
        return self.ask("tools/call", {"name": "weather", "arguments": {"city": f"{self._count}"}})

    def megabytes(self) -> float:
        return float(self._process.memory_info().rss) / 1e6


@contextmanager
def _session(command: list[str]) -> Iterator[Session]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Session(process)


def _first_reply(command: list[str]) -> float:
    started = time.perf_counter()
    with _session(command) as session:
        session.ask("initialize", {"protocolVersion": "2025-11-25"})
        return time.perf_counter() - started


def _round_trips(proxy: list[str], calls: int) -> tuple[float, float]:
    """Medians, taken in alternating blocks so that both meet the same load."""
    direct: list[float] = []
    proxied: list[float] = []
    with _session(SERVER) as plain, _session(proxy) as guarded:
        guarded.ask("tools/list", {})
        while len(direct) < calls:
            direct += (plain.call() for _ in range(BLOCK))
            proxied += (guarded.call() for _ in range(BLOCK))
    return statistics.median(direct), statistics.median(proxied)


def _memory(proxy: list[str], messages: int) -> list[float]:
    """Resident megabytes after each tenth of the messages."""
    samples = []
    with _session(proxy) as session:
        session.ask("tools/list", {})
        for _ in range(10):
            for _ in range(messages // 20):
                session.call()
            samples.append(session.megabytes())
    return samples


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=20_000, help="timed round trips each way")
    parser.add_argument("--messages", type=int, default=1_000_000, help="for the memory run")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MCP_ASSAY_HOME"] = folder
        config = Path(folder, "config.yaml")
        config.write_text(CONFIG)
        proxy = [sys.executable, "-m", "mcp_assay.server", "proxy", "--quiet"]
        proxy += ["--config", str(config), "--", *SERVER]
        print(f"{os.cpu_count()} cores, load average {psutil.getloadavg()[0]:.1f}")
        start = statistics.median(_first_reply(proxy) for _ in range(11))
        direct, proxied = _round_trips(proxy, args.calls)
        memory = _memory(proxy, args.messages)
    print(f"round trip: {direct * 1e6:.0f} us direct, {proxied * 1e6:.0f} us through the proxy")
    results = [
        ("round trip, times the direct one", proxied / direct, MAX_RATIO),
        ("seconds to the first reply, the server's start included", start, MAX_START_SECONDS),
        ("most resident MB", max(memory), MAX_MEGABYTES),
        (f"MB grown over {args.messages:,} messages", memory[-1] - memory[0], MAX_GROWTH_MEGABYTES),
    ]
    for what, value, most in results:
        print(f"{'ok  ' if value <= most else 'MISS'} {what}: {value:.2f} (at most {most})")
    return int(any(value > most for _, value, most in results))


if __name__ == "__main__":
    sys.exit(main())
