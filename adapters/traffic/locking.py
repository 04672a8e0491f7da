"""Private files, and a lock between processes that the system frees when its holder dies.

The filelock package takes a third of the proxy's start-up time to import, and reopens its file
at each use.
"""

import os
import stat
import sys
from pathlib import Path

if sys.platform == "win32":
    import errno
    import msvcrt

    _BINARY = os.O_BINARY

    def lock(descriptor: int) -> None:
        import time

        while True:
            try:
                # The blocking mode would sleep for a second between its tries.
                return msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            except OSError as error:
                if error.errno != errno.EACCES:
                    raise
                time.sleep(0.001)

    def unlock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    _BINARY = 0

    def lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX)

    def unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def open_private(path: Path, flags: int) -> int:
    """Opens or makes a file that only its owner can read."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(path, flags | os.O_CREAT | _BINARY, 0o600)
    try:
        mode = os.fstat(descriptor).st_mode
        if sys.platform != "win32" and stat.S_ISREG(mode) and mode & 0o077:
            os.fchmod(descriptor, 0o600)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def open_lock(guarded: Path) -> int:
    return open_private(guarded.with_name(guarded.name + ".lock"), os.O_RDWR)
