"""The target: `strace sh setpriv sh`, where only the last is not root."""

import asyncio
import errno
import os
import shutil
import signal
from collections.abc import Mapping
from contextlib import suppress

from mcp_assay.adapters.sandbox.bubblewrap import linux
from mcp_assay.adapters.sandbox.bubblewrap.descriptors import read_now, ready
from mcp_assay.adapters.sandbox.bubblewrap.loopback import Loopback
from mcp_assay.adapters.sandbox.bubblewrap.root import Root
from mcp_assay.adapters.sandbox.bubblewrap.seccomp import seccomp_filter
from mcp_assay.adapters.sandbox.docker.agent.disk import ContainerMeter
from mcp_assay.adapters.sandbox.docker.messages import USER_ID
from mcp_assay.adapters.sandbox.gate import SHELL_NAME, Launched, Pipes, gate
from mcp_assay.adapters.sandbox.supervised import Supervised
from mcp_assay.engine.ports.sandbox import SandboxSpec

_KILLED = 128 + 9
_UNPRIVILEGED = (
    *(f"--reuid={USER_ID}", f"--regid={USER_ID}", "--clear-groups"),
    *("--inh-caps=-all", "--bounding-set=-all", "--no-new-privs"),
)


def find_programs() -> dict[str, str]:
    path = os.pathsep.join([*os.get_exec_path(), "/usr/bin", "/bin"])
    found = {name: shutil.which(name, path=path) or "" for name in ("sh", "strace", "setpriv")}
    if missing := [name for name in found if not found[name]]:
        raise SystemExit(f"The image lacks: {', '.join(missing)}")
    return found


def _launch(spec: SandboxSpec, programs: Mapping[str, str]) -> Launched:
    import resource

    def restrict() -> None:
        linux.install_filter(seccomp_filter(os.uname().machine))
        resource.setrlimit(resource.RLIMIT_FSIZE, (spec.limits.disk_bytes,) * 2)

    # Under other names until root is given up: LD_PRELOAD must not reach the tracer.
    settable = (f"{name}={value}" for name, value in spec.env.items() if SHELL_NAME.fullmatch(name))
    env = {f"assay_{number}": pair for number, pair in enumerate(settable)}
    restore = "".join(f'export "${name}"; unset {name}; ' for name in env)
    # The container caps tasks itself. The kernel would count those of all containers together.
    command = ["/bin/sh", "-c", restore + 'exec "$@"', "sh", *gate(spec, cap_tasks=False)]
    command = [programs["setpriv"], *_UNPRIVILEGED, *command]
    with Pipes(USER_ID) as pipes:
        # strace waits for every process. This shell tells its own id, then the program's end.
        status = os.dup(pipes.status_writer)
        report = f'exec 9>/proc/1/fd/{status}; echo $$ >&9; "$@" 9>&-; echo $? >&9'
        command = ["/bin/sh", "-c", report, "sh", *command]
        tracer = pipes.tracer(programs["strace"], spec.lineage) if spec.traced else []
        return pipes.start([*tracer, *command], env, (), restrict)


class Contained(Supervised):
    """We are the container's first process, so every other is ours to kill and to reap."""

    def __init__(self, spec: SandboxSpec, programs: Mapping[str, str]) -> None:
        self._outermost_gone, self._none_left = asyncio.Event(), asyncio.Event()
        super().__init__(_launch(spec, programs), spec)
        self._loop.add_signal_handler(signal.SIGCHLD, self._reap)
        self._reap()
        self._ours = {"1", str(self._launched.process.pid)}
        self._at_gate = asyncio.Event()
        self.root = Root(1, USER_ID)
        self.loopback = Loopback(None)

    async def reach_gate(self) -> None:
        if await self.read() != b"\n":
            self._kill()
            await self.wait()
            raise ChildProcessError(errno.ECHILD, self.stderr_tail())
        await self._at_gate.wait()

    async def run(self) -> None:
        self._disk = ContainerMeter(self.root.descriptor, self._spec, self._ours)
        await self.open_gate(self._disk)

    def _reap(self) -> None:
        try:
            while pid := os.waitpid(-1, os.WNOHANG)[0]:
                if pid == self._launched.process.pid:
                    self._outermost_gone.set()
        except ChildProcessError:
            self._none_left.set()

    def _kill_all(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)

    def _kill_outermost(self) -> None:
        self._kill_all()

    async def _exit_code(self) -> int:
        said = b""
        while said.count(b"\n") < 2:
            await ready(self._launched.status)
            said += read_now(self._launched.status) or b""
            self._ours.update(said.decode().split()[:1])
            self._at_gate.set()
        return int(said.split()[1])

    async def _all_gone(self) -> tuple[int, bool]:
        told = asyncio.create_task(self._exit_code())
        outermost = asyncio.create_task(self._outermost_gone.wait())
        await asyncio.wait([told, outermost], return_when=asyncio.FIRST_COMPLETED)
        self._kill_all()
        await self._none_left.wait()
        await asyncio.wait([told], timeout=0 if self._killed else 0.1)
        if told.cancel():
            return _KILLED, False
        if told.result() and self._running:
            self._disk.doubt()
        return told.result(), True
