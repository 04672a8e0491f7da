"""Refuses the calls that reach past namespaces, the trace or the memory cap."""

import errno
import struct

from mcp_assay.adapters.sandbox.bubblewrap.linux import CLONE_NEWUSER

# Each call's number on x86_64 and on aarch64.
_MISSING = {
    "add_key": (248, 217),  # Keyrings are inherited from the user's login.
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "io_uring_setup": (425, 425),  # Its operations leave no trace.
    "seccomp": (317, 277),  # A filter with a listener would outrank the tracer's.
    "clone3": (435, 435),  # Its flags cannot be filtered; libc falls back to clone.
    "memfd_create": (319, 279),  # Memory that belongs to no process and no folder.
    "memfd_secret": (447, 447),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    "syslog": (103, 116),
}
_CLONE, _UNSHARE, _SOCKET = (56, 220), (272, 97), (41, 198)
ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
# Others, such as AF_VSOCK, are not held by a network namespace.
_FAMILIES = (1, 2, 10, 16)  # AF_UNIX, AF_INET, AF_INET6, AF_NETLINK

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_X32_CALLS = 0x40000000


def _step(code: int, value: int, skip_if_so: int = 0, skip_if_not: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_so, skip_if_not, value)


def _refuse(code: int) -> bytes:
    return _step(_RETURN, 0x00050000 | code)


def _when(call: int, *steps: bytes) -> list[bytes]:
    return [_step(_IF_EQUAL, call, 0, len(steps)), *steps]


def seccomp_filter(machine: str) -> bytes:
    column, architecture = ARCHITECTURES[machine]
    allow, missing = _step(_RETURN, 0x7FFF0000), _refuse(errno.ENOSYS)
    argument = _step(_LOAD, _FIRST_ARGUMENT)
    steps = [_step(_LOAD, _ARCHITECTURE), _step(_IF_EQUAL, architecture, 1), missing]
    steps += [_step(_LOAD, _NUMBER), _step(_IF_AT_LEAST, _X32_CALLS, 0, 1), missing]
    for numbers in _MISSING.values():
        steps += _when(numbers[column], missing)
    for numbers in (_CLONE, _UNSHARE):
        new_user = _step(_IF_ANY_BIT, CLONE_NEWUSER, 0, 1)
        steps += _when(numbers[column], argument, new_user, _refuse(errno.EPERM), allow)
    families = [step for family in _FAMILIES for step in _when(family, allow)]
    steps += _when(_SOCKET[column], argument, *families, _refuse(errno.EAFNOSUPPORT))
    return b"".join([*steps, allow])
