"""Starting a program behind pipes, held at a gate until its sandbox is furnished. Linux only."""

import os
import re
import shlex
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Self

from mcp_assay.adapters.sandbox.trace import strace_options
from mcp_assay.engine.ports.sandbox import SandboxSpec

TRACE_PIPE_BYTES = 1 << 20
SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
SPARE_TASKS = 16


@dataclass
class Launched:
    """The outermost process, and our ends of its pipes, none of which blocks."""

    process: subprocess.Popen[bytes]
    stdin: int
    stdout: int
    stderr: int
    status: int
    trace: int
    trace_writer: int
    """strace opens this through /proc, so that the sandbox cannot inherit it."""


class Pipes:
    """On exit the child's ends are closed, and ours too unless it was started."""

    def __init__(self, owner: int | None) -> None:
        self._owner = owner
        self._ours, self.theirs = ExitStack(), ExitStack()

    def __enter__(self) -> Self:
        import fcntl

        with ExitStack() as on_failure:
            on_failure.push(self)
            self._streams = [self._pipe(we_write=True), self._pipe(), self._pipe()]
            self._status, self.status_writer = self._pipe()
            self._trace, self._trace_writer = os.pipe()
            self._ours.callback(os.close, self._trace)
            self._ours.callback(os.close, self._trace_writer)
            os.set_blocking(self._trace, False)
            with suppress(OSError):  # A smaller pipe is only slower.
                fcntl.fcntl(self._trace, fcntl.F_SETPIPE_SZ, TRACE_PIPE_BYTES)
            on_failure.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._ours.close()
        self.theirs.close()

    def tracer(self, strace: str, lineage: bool) -> list[str]:
        return [
            strace,
            *strace_options(lineage),
            "-o",
            f"/proc/{os.getpid()}/fd/{self._trace_writer}",
        ]

    def start(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        pass_fds: Sequence[int],
        before_exec: Callable[[], None] | None = None,
    ) -> Launched:
        stdin, stdout, stderr = self._streams
        process = subprocess.Popen(
            command,
            stdin=stdin[1],
            stdout=stdout[1],
            stderr=stderr[1],
            pass_fds=pass_fds,
            env=env,
            cwd="/",
            umask=0o022,
            start_new_session=True,
            preexec_fn=before_exec,
        )
        self._ours.pop_all()
        # Else each message that we send hands our core to the target, and other lanes wait for us.
        with suppress(OSError):
            os.sched_setscheduler(process.pid, os.SCHED_BATCH, os.sched_param(0))
        return Launched(
            process, stdin[0], stdout[0], stderr[0], self._status, self._trace, self._trace_writer
        )

    def _pipe(self, *, we_write: bool = False) -> tuple[int, int]:
        our_end, their_end = os.pipe()[:: -1 if we_write else 1]
        self._ours.callback(os.close, our_end)
        self.theirs.callback(os.close, their_end)
        os.set_blocking(our_end, False)
        if self._owner is not None:
            os.fchown(their_end, self._owner, self._owner)  # Else /dev/stdout cannot be opened.
        return our_end, their_end


def gate(spec: SandboxSpec, *, cap_tasks: bool) -> list[str]:
    """Prints an empty line, waits for one, and becomes the program.

    The kernel's limits here are backstops for the time between two looks of the meter.
    """
    import resource

    def within(kind: int, wanted: int) -> int:
        hard = resource.getrlimit(kind)[1]
        return wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)

    limits = spec.limits
    data = within(resource.RLIMIT_DATA, 2 * limits.memory_bytes + (2 << 30))
    steps = ["ulimit -c 0", f"ulimit -d {data >> 10}", "echo 1000 >/proc/self/oom_score_adj"]
    if cap_tasks:
        tasks = within(resource.RLIMIT_NPROC, limits.processes + SPARE_TASKS)
        steps.append(f"ulimit -u {tasks} 2>/dev/null || ulimit -p {tasks}")
    steps += ["echo", "read -r assay_gate || exit", f"cd -P -- {shlex.quote(spec.cwd)} || exit"]
    steps += [f"unset {name}" for name in ("PWD", "OLDPWD") if name not in spec.env]
    # A shell drops the variables whose names it could not use itself.
    odd = [f"{name}={value}" for name, value in spec.env.items() if not SHELL_NAME.fullmatch(name)]
    restore = ["/usr/bin/env", "--", *odd] if odd else []
    return ["/bin/sh", "-c", "; ".join([*steps, 'exec "$@"']), "sh", *restore, *spec.argv]
