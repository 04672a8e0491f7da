"""Entering a sandbox's namespaces, from a forked child."""

import os

from mcp_assay.adapters.sandbox.bubblewrap import linux

_NS_GET_USERNS = 0xB701


class Namespaces:
    def __init__(self, init_pid: int, owner: int | None) -> None:
        self.owner = owner
        self.mount, self.net, self.ipc = (
            os.open(f"/proc/{init_pid}/ns/{name}", os.O_RDONLY) for name in ("mnt", "net", "ipc")
        )

    def enter(self, *namespaces: int) -> None:
        """Leaves us with the target's host id, and with powers over the sandbox alone."""
        import fcntl  # Loaded already, so safe in a forked child.

        if self.owner is not None:
            os.setgroups([])
            os.setresgid(self.owner, self.owner, self.owner)
            os.setresuid(self.owner, self.owner, self.owner)
        linux.setns(fcntl.ioctl(self.mount, _NS_GET_USERNS))
        for namespace in namespaces:
            linux.setns(namespace)

    def close(self) -> None:
        for namespace in (self.mount, self.net, self.ipc):
            os.close(namespace)


def id_mapping(user: int, group: int, owner: int) -> int:
    """A user namespace with which a mount shows the files of `user` as `owner`'s. Needs root."""
    (entered, tell), (hold, release) = os.pipe(), os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.close(release)
            linux.unshare(linux.CLONE_NEWUSER)
            os.close(tell)
            os.read(hold, 1)
        finally:
            os._exit(0)
    try:
        os.close(tell)
        os.read(entered, 1)
        for name, source in (("uid_map", user), ("gid_map", group)):
            with open(f"/proc/{pid}/{name}", "wb") as file:
                file.write(b"%d %d 1" % (source, owner))
        return os.open(f"/proc/{pid}/ns/user", os.O_RDONLY)
    finally:
        for descriptor in (entered, hold, release):
            os.close(descriptor)
        os.waitpid(pid, 0)
