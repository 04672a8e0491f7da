"""Naming the process that holds a lease, and telling when it is gone."""

import os
import socket
from contextlib import suppress
from functools import cache

import psutil

from mcp_assay.engine.ports.store import Owner

# Start times are worked out from the boot time, which drifts with the clock.
_SAME_START_SECONDS = 2


@cache
def _host() -> str:
    """Containers can share a host name and a store, but then not a pid namespace."""
    with suppress(OSError):
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()


def owner_of(pid: int) -> Owner:
    try:
        return Owner(_host(), pid, psutil.Process(pid).create_time())
    except psutil.Error:
        return Owner(_host(), pid, 0)


def is_dead(owner: Owner) -> bool:
    if owner.host != _host():
        return False
    try:
        process = psutil.Process(owner.pid)
        reused = owner.born > 0 and abs(process.create_time() - owner.born) > _SAME_START_SECONDS
        return reused or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
    except psutil.Error:
        return False
