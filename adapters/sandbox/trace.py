"""Turns strace's log into effects. It does no I/O, so any back end can feed it.

The log is safe to split by line and by bracket: strace escapes line ends and quotes in strings,
and angle brackets too in the paths that it adds to descriptors.
"""

import codecs
import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass

from mcp_assay.engine.core.effects import Effect, EffectKind

_LOOKUPS = """stat lstat stat64 lstat64 newfstatat fstatat64 statx access faccessat faccessat2
    readlink readlinkat"""
_WRITES = "mkdir mkdirat mknod mknodat lchown"
_WRITES_THROUGH_LINKS = "truncate truncate64 chmod fchmodat fchmodat2 chown fchownat"
_FORKS = (b"clone", b"clone3", b"fork", b"vfork")
_EXECS = (b"execve", b"execveat")
_SENDS = "connect sendto sendmsg sendmmsg"
_SOCKETS_KEPT = 1024
_LOOKUPS_KEPT = 20_000

_TEXT = rb'"((?:[^"\\]++|\\.)*+)"'
_DESCRIPTOR = rb"(?:AT_FDCWD|-?\d+)(?:<([^>]*+)>(?:\(deleted\))?)?"
_STRING = re.compile(_TEXT)
_PATH = re.compile(rb"(?:" + _DESCRIPTOR + rb", )?" + _TEXT + rb"(?:\.\.\.)?(?:, )?")
_DIRECTORY = re.compile(_DESCRIPTOR)
_ARGV = re.compile(rb'\[(?:"(?:[^"\\]++|\\.)*+"|[^\]"]++)*+')
# The other alternatives step over payloads and paths, which may spell an address.
_ADDRESS = re.compile(rb'_port=htons\((\d+)\), [^"]*+"([0-9a-f.:]+)"|"(?:[^"\\]++|\\.)*+"|<[^>]*+>')
_LINE = re.compile(rb"(\d+) +(?:(\w+)\(|<\.\.\. (\w+) resumed>|\+\+\+ )")
_SUPERSEDED = re.compile(rb"superseded by execve in pid (\d+)")
# A fork returns the number that the child has inside; lines start with the one it has outside.
_CHILD = re.compile(rb"(\d+)(?: /\* (\d+) in strace's PID NS \*/)?")
_CHANGED_PID = re.compile(rb" <pid changed to \d+ \.\.\.>")
_OPENS_TO_WRITE = re.compile(rb"O_WRONLY|O_RDWR|O_CREAT|O_TRUNC")
_IN_A_LIBRARY = re.compile(
    rb"(?:l?stat|newfstatat|statx)\((?:AT_FDCWD<[^>]{0,200}>, )?"
    rb'"(?=[^"]{0,200}(?:-packages|/node_modules)/)/[^"\\]{0,300}+", [^"]{0,200} = 0'
)
_UNFINISHED = b" <unfinished ...>"

Resolver = Callable[[str], str]
"""Frees an absolute path of symlinks and `..`, as the sandbox would."""


def strace_options(lineage: bool = False) -> list[str]:
    """All options but `-o`. A `?` lets strace pass over a call that this machine lacks."""
    calls = ",".join(f"?{name.decode()}" for name in _HANDLERS)
    with_structures = f"execve execveat clone3 openat2 bind getsockname {_SENDS}"
    decoded = ",".join(f"?{name}" for name in with_structures.split())
    return [
        *("-f", "-y", "-q", "--seccomp-bpf", "-s", "131072"),
        *("-e", f"trace={calls},io_uring_setup", "-e", f"verbose={decoded}", "-e", "signal=none"),
        *("-e", "inject=io_uring_setup:error=ENOSYS"),
        *["--pidns-translation"] * lineage,
    ]


def normalise(path: str) -> str:
    if "/." in path or "//" in path or path.endswith("/"):
        return posixpath.normpath("/" + path.lstrip("/"))
    return path


def _decode(text: bytes) -> str:
    if b"\\" in text:
        text = codecs.unicode_escape_decode(text, "replace")[0].encode("latin-1", "replace")
    return text.decode("utf-8", "replace")


@dataclass(slots=True)
class _Cwd:
    """Shared by the threads of a process."""

    path: str


@dataclass(slots=True)
class _Call:
    pid: int
    name: bytes
    arguments: bytes
    result: bytes
    opened: bytes
    """The path of the descriptor that was returned."""

    @property
    def ok(self) -> bool:
        return self.result[:1].isdigit()


def _split_result(pid: int, name: bytes, text: bytes) -> _Call:
    opened = b""
    if text.endswith((b">", b">(deleted)")):
        text, _, rest = text.rpartition(b"<")
        opened = rest[: rest.rfind(b">")]
    arguments, _, result = text.rpartition(b" = ")
    return _Call(pid, name, arguments, result, opened if opened.startswith(b"/") else b"")


def _addresses(arguments: bytes) -> list[str]:
    found = []
    for port, address in dict.fromkeys(_ADDRESS.findall(arguments)):
        if port:
            host = address.decode()
            host = host.removeprefix("::ffff:") if "." in host else host
            found.append(f"[{host}]:{int(port)}" if ":" in host else f"{host}:{int(port)}")
    return found


class TraceParser:
    """Takes the log in pieces of any size. What precedes the first exec is set-up, and dropped."""

    def __init__(self, cwd: str, resolve: Resolver = normalise) -> None:
        self._first_cwd = cwd
        self._resolve = resolve
        self._partial = b""
        self._unfinished: dict[int, tuple[bytes, bytes]] = {}
        self._cwds: dict[int, _Cwd] = {}
        self._bound: dict[bytes, tuple[str, bool]] = {}
        """For each socket that is not reported yet, its address and whether it listens."""
        self._found_in_libraries: set[bytes] = set()
        """Lookups that are told once. Some clients go through thousands of files for each call."""
        self._branches: dict[int, int] = {}
        self._branch_count = 0
        self._started = False
        self._found: list[Effect] = []
        self.fork_refused = False
        """Whether the kernel has refused a process or thread for want of room."""

    @property
    def held_bytes(self) -> int:
        """The size of the calls that have begun and not ended."""
        return len(self._partial) + sum(len(text) for _, text in self._unfinished.values())

    @property
    def mid_exec(self) -> bool:
        """A parent goes on, and may reply, before the end of its child's exec is logged."""
        begun = _LINE.match(self._partial)
        return (begun is not None and (begun[2] or begun[3]) in _EXECS) or any(
            name in _EXECS for name, _ in self._unfinished.values()
        )

    def feed(self, data: bytes) -> list[Effect]:
        *lines, self._partial = (self._partial + data).split(b"\n")
        # Resolving a path looks up each of its parents again and again, which adds nothing.
        looked_up: set[bytes] = set()
        for line in lines:
            call = line.partition(b" ")[2].lstrip()
            if call in self._found_in_libraries or call in looked_up:
                continue
            if call.startswith(b'readlink("/') and not call.endswith(_UNFINISHED):
                looked_up.add(call)
            elif _IN_A_LIBRARY.fullmatch(call) and len(self._found_in_libraries) < _LOOKUPS_KEPT:
                self._found_in_libraries.add(call)
            self._read(line)
        found, self._found = self._found, []
        return found

    def _read(self, line: bytes) -> None:
        head = _LINE.match(line)
        if head is None:
            return
        pid, name, text = int(head[1]), head[2], line[head.end() :]
        if head[3]:
            name, start = self._unfinished.pop(pid, (b"", b""))
            if name != head[3]:
                return
            text = start + text
        elif name is None:
            self._ended(pid, text)
            return
        if pid not in self._cwds:
            self._cwds[pid] = self._cwd_of_newcomer(pid)
        if text.endswith(_UNFINISHED):
            self._unfinished[pid] = name, text[: -len(_UNFINISHED)]
        elif name in _EXECS and _CHANGED_PID.fullmatch(text, max(text.rfind(b" <"), 0)):
            self._unfinished[pid] = name, text
        elif handler := _HANDLERS.get(name):
            self._started = self._started or name in _EXECS
            if self._started:
                handler(self, _split_result(pid, name, text))

    def _ended(self, pid: int, text: bytes) -> None:
        self._unfinished.pop(pid, None)
        if thread := _SUPERSEDED.match(text):
            # A thread's exec succeeded, and the thread took over its leader's id.
            name, arguments = self._unfinished.pop(int(thread[1]), (b"", b""))
            self._cwds[pid] = self._cwds.pop(int(thread[1]), _Cwd(self._first_cwd))
            if name in _EXECS:
                self._exec(_Call(pid, name, arguments, b"0", b""))
        else:
            self._cwds.pop(pid, None)
            self._branches.pop(pid, None)

    def _cwd_of_newcomer(self, pid: int) -> _Cwd:
        """A child can act before its parent's fork has returned."""
        for parent, (name, arguments) in reversed(self._unfinished.items()):
            if name in _FORKS:
                self._descend(parent, pid)
                return self._inherited(parent, arguments)
        return _Cwd(self._first_cwd)

    def _descend(self, parent: int, child: int) -> None:
        if self._started:
            self._branch_count += parent not in self._branches
            self._branches[child] = self._branches.get(parent, self._branch_count)

    def _inherited(self, parent: int, arguments: bytes) -> _Cwd:
        cwd = self._cwds[parent]
        return cwd if b"CLONE_FS" in arguments else _Cwd(cwd.path)

    def _path(self, call: _Call, start: int = 0) -> tuple[str, str, int] | None:
        """The path argument at `start`: as written, made absolute, and where it ends."""
        match = _PATH.match(call.arguments, start)
        if match is None:
            return None
        asked = _decode(match[2])
        if asked.startswith("/"):
            return asked, asked, match.end()
        cwd = self._cwds[call.pid]
        base = _decode(match[1]) if match[1] else cwd.path
        if call.arguments.startswith(b"AT_FDCWD", start):
            cwd.path = base
        return asked, posixpath.join("/", base, asked), match.end()

    def _add(
        self, kind: EffectKind, subject: str, asked: str, call: _Call, argv: tuple[str, ...] = ()
    ) -> None:
        branch = self._branches.get(call.pid, 0)
        self._found.append(Effect(kind, subject, call.ok, asked, argv, b"", call.pid, branch))

    def _change(self, kind: EffectKind, call: _Call, start: int = 0) -> int:
        """A call that acts on a name itself, and not on what a symlink of that name leads to."""
        if (found := self._path(call, start)) is None:
            return len(call.arguments)
        asked, path, end = found
        parent, name = posixpath.split(path.rstrip("/") or "/")
        self._add(kind, normalise(posixpath.join(self._resolve(parent), name)), asked, call)
        return end

    def _lookup(self, call: _Call) -> None:
        if (found := self._path(call)) and found[0]:  # An empty path makes it an fstat.
            self._add("lookup", normalise(found[1]), found[0], call)

    def _open(self, call: _Call) -> None:
        if (found := self._path(call)) is None:
            return
        asked, path, end = found
        flags = call.arguments[end:]
        kind: EffectKind = "read"
        if b"O_PATH" in flags:
            kind = "lookup"
        elif call.name == b"creat" or _OPENS_TO_WRITE.search(flags):
            kind = "write"
        elif b"O_DIRECTORY" in flags:
            kind = "list"
        self._add(kind, _decode(call.opened) or normalise(path), asked, call)

    def _write(self, call: _Call) -> None:
        self._change("write", call)

    def _write_through_links(self, call: _Call) -> None:
        if (found := self._path(call)) and b"NOFOLLOW" not in call.arguments[found[2] :]:
            self._add("write", self._resolve(found[1]), found[0], call)
        else:
            self._write(call)

    def _delete(self, call: _Call) -> None:
        self._change("delete", call)

    def _rename(self, call: _Call) -> None:
        self._change("write", call, self._change("delete", call))

    def _link(self, call: _Call) -> None:
        self._change("write", call, self._change("lookup", call))

    def _symlink(self, call: _Call) -> None:
        if target := _PATH.match(call.arguments):
            self._change("write", call, target.end())

    def _chdir(self, call: _Call) -> None:
        if found := self._path(call):
            self._add("lookup", normalise(found[1]), found[0], call)
            if call.ok:
                self._cwds[call.pid].path = self._resolve(found[1])

    def _fchdir(self, call: _Call) -> None:
        if call.ok and (match := _DIRECTORY.match(call.arguments)) and match[1]:
            self._cwds[call.pid].path = _decode(match[1])

    def _fork(self, call: _Call) -> None:
        self.fork_refused |= call.result.startswith(b"-1 EAGAIN")
        if forked := _CHILD.fullmatch(call.result):
            child = int(forked[2] or forked[1])
            self._descend(call.pid, child)
            if child not in self._cwds:
                self._cwds[child] = self._inherited(call.pid, call.arguments)

    def _exec(self, call: _Call) -> None:
        if found := self._path(call):
            asked, path, end = found
            listed = _ARGV.match(call.arguments, end)
            argv = tuple(map(_decode, _STRING.findall(listed[0]))) if listed else ()
            self._add("exec", normalise(path), asked, call, argv)

    def _send(self, call: _Call) -> None:
        if b"_port=htons(" not in call.arguments:
            return
        ok = call.ok or call.result.startswith(b"-1 EINPROGRESS")
        for subject in _addresses(call.arguments):
            branch = self._branches.get(call.pid, 0)
            self._found.append(Effect("connect", subject, ok, pid=call.pid, branch=branch))

    def _socket(self, call: _Call) -> None:
        """A port of 0 is known only once the program asks for it, before or after it listens."""
        descriptor = _DIRECTORY.match(call.arguments)
        name = descriptor[1] if descriptor and call.ok else None
        if not name or (call.name != b"bind" and name not in self._bound):
            return
        address, listens = self._bound.pop(name, ("", False))
        address = next(iter(_addresses(call.arguments)), address)
        listens |= call.name == b"listen"
        if listens and not address.endswith(":0"):
            self._add("listen", address, "", call)
        elif address:
            self._bound[name] = address, listens
            if len(self._bound) > _SOCKETS_KEPT:
                del self._bound[next(iter(self._bound))]


_HANDLERS: dict[bytes, Callable[[TraceParser, _Call], None]] = {
    name.encode(): handler
    for names, handler in (
        (_LOOKUPS, TraceParser._lookup),
        ("open openat openat2 creat", TraceParser._open),
        (_WRITES, TraceParser._write),
        (_WRITES_THROUGH_LINKS, TraceParser._write_through_links),
        ("unlink unlinkat rmdir", TraceParser._delete),
        ("rename renameat renameat2", TraceParser._rename),
        ("link linkat", TraceParser._link),
        ("symlink symlinkat", TraceParser._symlink),
        ("chdir", TraceParser._chdir),
        ("fchdir", TraceParser._fchdir),
        (b" ".join(_FORKS).decode(), TraceParser._fork),
        (b" ".join(_EXECS).decode(), TraceParser._exec),
        (_SENDS, TraceParser._send),
        ("bind listen getsockname", TraceParser._socket),
    )
    for name in names.split()
}
