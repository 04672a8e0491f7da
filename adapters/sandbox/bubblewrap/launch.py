"""Starts `strace bwrap sh`, where the shell waits at a gate until the sandbox is furnished."""

import fcntl
import os
import re
import resource
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from mcp_assay.adapters.sandbox.bubblewrap.diagnosis import kernel_version
from mcp_assay.adapters.sandbox.bubblewrap.mounts import STAGE, Placement
from mcp_assay.adapters.sandbox.bubblewrap.seccomp import seccomp_filter
from mcp_assay.adapters.sandbox.bubblewrap.system import HOSTNAME, USER_ID, system_options
from mcp_assay.adapters.sandbox.trace import strace_options
from mcp_assay.engine.ports.sandbox import SandboxSpec

TRACE_PIPE_BYTES = 1 << 20
_SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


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


def launch(
    spec: SandboxSpec,
    placements: Sequence[Placement],
    programs: Mapping[str, str],
    owner: int | None,
) -> Launched:
    with ExitStack() as theirs, ExitStack() as ours:

        def pipe(*, we_write: bool = False) -> tuple[int, int]:
            our_end, their_end = os.pipe()[:: -1 if we_write else 1]
            ours.callback(os.close, our_end)
            theirs.callback(os.close, their_end)
            os.set_blocking(our_end, False)
            if owner is not None:
                os.fchown(their_end, owner, owner)  # Else /dev/stdout cannot be opened.
            return our_end, their_end

        def holding(content: bytes) -> int:
            descriptor = os.memfd_create("bwrap")
            theirs.callback(os.close, descriptor)
            os.pwrite(descriptor, content, 0)
            return descriptor

        stdin, stdout, stderr, status = pipe(we_write=True), pipe(), pipe(), pipe()
        trace, trace_writer = os.pipe()
        ours.callback(os.close, trace)
        ours.callback(os.close, trace_writer)
        os.set_blocking(trace, False)
        with suppress(OSError):  # A smaller pipe is only slower.
            fcntl.fcntl(trace, fcntl.F_SETPIPE_SZ, TRACE_PIPE_BYTES)

        rules = holding(seccomp_filter(os.uname().machine))
        options = _options(spec, placements if owner is None else ())
        options += ["--seccomp", str(rules), "--json-status-fd", str(status[1])]
        # In a file, as the values of variables must not show in `ps`.
        listed = holding(b"".join(os.fsencode(option) + b"\0" for option in options))
        command = [programs["bwrap"], "--args", str(listed), *_gate(spec)]
        if owner is not None:
            ids = [f"--reuid={owner}", f"--regid={owner}", "--clear-groups"]
            command = [programs["setpriv"], *ids, *command]
        if spec.traced:
            log = f"/proc/{os.getpid()}/fd/{trace_writer}"
            tracer = [programs["strace"], *strace_options(), "-o", log]
            command = [programs["setpriv"], "--pdeathsig", "KILL", *tracer, *command]
        process = subprocess.Popen(
            command,
            stdin=stdin[1],
            stdout=stdout[1],
            stderr=stderr[1],
            pass_fds=(rules, listed, status[1]),
            env={},
            cwd="/",
            umask=0o022,
            start_new_session=True,
        )
        ours.pop_all()
    return Launched(process, stdin[0], stdout[0], stderr[0], status[0], trace, trace_writer)


def _options(spec: SandboxSpec, placements: Sequence[Placement]) -> list[str]:
    options = ["--unshare-all", "--unshare-user", *(["--share-net"] if spec.network else [])]
    options += ["--uid", str(USER_ID), "--gid", str(USER_ID), "--hostname", HOSTNAME]
    options += ["--cap-drop", "ALL", "--new-session", "--die-with-parent"]
    options += [*system_options(), "--dir", STAGE]
    for placement in placements:
        bind = "--bind" if placement.method == "writable" else "--ro-bind"
        options += [bind, placement.host, placement.staged]
    for name, value in spec.env.items():
        options += ["--setenv", name, value]
    return options


def _gate(spec: SandboxSpec) -> list[str]:
    """The kernel's limits here are backstops for the time between two looks of the meter."""
    limits = spec.limits
    data = _within(resource.RLIMIT_DATA, 2 * limits.memory_bytes + (2 << 30))
    steps = ["ulimit -c 0", f"ulimit -d {data >> 10}", "echo 1000 >/proc/self/oom_score_adj"]
    if kernel_version() >= (5, 14):  # Older kernels count the user's processes on the host too.
        tasks = _within(resource.RLIMIT_NPROC, limits.processes + 16)
        steps.append(f"ulimit -u {tasks} 2>/dev/null || ulimit -p {tasks}")
    steps += ["echo", "read -r assay_gate || exit", f"cd -P -- {shlex.quote(spec.cwd)} || exit"]
    steps += [f"unset {name}" for name in ("PWD", "OLDPWD") if name not in spec.env]
    # A shell drops the variables whose names it could not use itself.
    odd = [f"{name}={value}" for name, value in spec.env.items() if not _SHELL_NAME.fullmatch(name)]
    restore = ["/usr/bin/env", "--", *odd] if odd else []
    return ["/bin/sh", "-c", "; ".join([*steps, 'exec "$@"']), "sh", *restore, *spec.argv]


def _within(kind: int, wanted: int) -> int:
    hard = resource.getrlimit(kind)[1]
    return wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
