"""Clearing up after a target that no sandbox holds, also when the audit itself is killed.

Run as a program, this waits for its input to end, which only our death brings about.
"""

import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_ROUNDS = 20
_PATIENCE_SECONDS = 2
_ENGINE_SECONDS = 60


@contextmanager
def watched(folder: str, engine: str = "", label: str = "") -> Iterator[None]:
    """If we die in here, the folder goes, with its processes or the label's containers."""
    from mcp_assay.adapters.sandbox.host.piped import apart_from_us

    watcher = subprocess.Popen(
        [sys.executable, "-P", __file__, folder, engine, label],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=os.path.dirname(folder),
        **apart_from_us(),
    )
    with watcher:
        try:
            yield
        finally:
            watcher.kill()


def processes_in(folder: str, session: int = 0) -> list[Any]:
    """Those whose HOME is in the folder or that are in the session, and their descendants."""
    import psutil

    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            in_session = session and sys.platform != "win32" and os.getsid(process.pid) == session
            if in_session or process.environ().get("HOME", "").startswith(folder + "/"):
                found |= {process} if process.status() != psutil.STATUS_ZOMBIE else set()
    for process in list(found):
        with suppress(psutil.Error):
            found.update(process.children(recursive=True))
    return list(found)


def end_processes(folder: str, session: int = 0) -> None:
    import psutil

    for _ in range(_ROUNDS):  # One may start another as it is being killed.
        if not (processes := processes_in(folder, session)):
            return
        for process in processes:
            with suppress(psutil.Error):
                process.kill()


def remove_containers(engine: str, label: str) -> None:
    def ask(*words: str) -> str:
        command = [engine, *words]
        return subprocess.run(command, capture_output=True, timeout=_ENGINE_SECONDS).stdout.decode()

    with suppress(OSError, subprocess.TimeoutExpired):
        if containers := ask("ps", "--all", "--quiet", f"--filter=label={label}").split():
            ask("rm", "--force", "--volumes", *containers)


def remove_folder(folder: str) -> None:
    """Follows no link, and opens up what the target has locked."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, folders, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in folders):
            with suppress(OSError):
                if not os.path.islink(path):
                    os.chmod(path, stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def _outlive(folder: str, engine: str, label: str) -> None:
    sys.stdin.buffer.read()
    if engine:
        import time

        remove_containers(engine, label)
        time.sleep(_PATIENCE_SECONDS)  # For one that was being made as we died.
        remove_containers(engine, label)
    else:
        end_processes(folder)
    remove_folder(folder)


if __name__ == "__main__":
    _outlive(*sys.argv[1:])
