import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_assay.adapters.sandbox import trace_buffer
from mcp_assay.adapters.sandbox.trace import TraceParser
from mcp_assay.adapters.sandbox.trace_buffer import TraceBuffer
from mcp_assay.engine.core.effects import Effect

pytestmark = pytest.mark.unit

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
START = b'1 execve("/bin/app", ["app"], 0x1 /* 0 vars */) = 0\n'
FORGERIES = ['"', "\\", "\n", ">", "<", ") = 0", " = -1 ENOENT", " <unfinished ...>", "O_WRONLY"]
FORGERIES += ['\n2 mkdir("x", 0777) = 0\n', 'sin_port=htons(1), sin_addr=inet_addr("127.1.1.1")']
FORGERIES += ["]", '", "', "(deleted)", " <pid changed to 1 ...>"]
letters = st.characters(codec="utf-8", exclude_characters="/\0")
names = st.lists(st.sampled_from(FORGERIES) | letters, max_size=6).map(lambda p: "n" + "".join(p))


def escaped(text, also=b""):
    """As strace writes it."""
    return "".join(
        f"\\{chr(byte)}"
        if byte in b'"\\'
        else (chr(byte) if 32 <= byte < 127 and byte not in also else f"\\{byte:03o}")
        for byte in text.encode()
    )


def parse(*lines, piece=1 << 20):
    parser = TraceParser("/w")
    log = START + "".join(f"{line}\n" for line in lines).encode()
    return [e for at in range(0, len(log), piece) for e in parser.feed(log[at : at + piece])][1:]


def described(*lines):
    return [effect.describe() for effect in parse(*lines)]


@seeded
@given(names, names, st.booleans(), st.booleans(), st.integers(1, 200))
def test_no_file_name_forges_anything(folder, name, ok, interrupted, piece):
    path = f"/{folder}/{name}"
    begin = f'1  openat(3<{escaped("/" + folder, b"<>")}>, "{escaped(name)}", O_RDONLY'
    end = f") = 4<{escaped(path, b'<>')}>" if ok else ") = -1 ENOENT (No such file or directory)"
    split = [
        f"{begin} <unfinished ...>",
        "2  +++ exited with 0 +++",
        f"1  <... openat resumed>{end}",
    ]
    effects = parse(*(split if interrupted else [begin + end]), piece=piece)
    assert effects == [Effect("read", path, ok, name, pid=1)]


@seeded
@given(st.lists(names, max_size=5))
def test_argv_comes_back_whole(argv):
    listed = ", ".join(f'"{escaped(word)}"' for word in argv)
    effects = parse(f'1 execve("./x", [{listed}], 0x1 /* 3 vars */) = 0')
    assert effects == [Effect("exec", "/w/x", True, "./x", tuple(argv), pid=1)]


@seeded
@given(names)
def test_no_payload_forges_an_address(payload):
    address = '{sa_family=AF_INET, sin_port=htons(53), sin_addr=inet_addr("127.0.0.1")}, 16'
    send = f'1 sendto(3<socket:[9]>, "{escaped(payload)}", 9, 0, '
    assert described(f"{send}NULL, 0) = 9", f"{send}{address}) = 9") == ["connect 127.0.0.1:53"]


@seeded
@given(st.sampled_from(["openat", "execve", "rename", "connect", "clone", "fchdir"]), st.binary())
def test_a_broken_line_costs_no_other(call, junk):
    parser = TraceParser("/w")
    parser.feed(START + f"2 {call}(".encode() + junk + b"\n")
    assert parser.feed(b'1 rmdir("/a") = 0\n') == [Effect("delete", "/a", True, "/a", pid=1)]


def test_threads_share_a_working_directory_and_children_copy_it():
    effects = parse(
        "1 clone3({flags=CLONE_VM|CLONE_FS|CLONE_THREAD} => {parent_tid=[2]}, 88) = 2",
        "2 fchdir(3</shared>) = 0",
        "1 vfork( <unfinished ...>",
        '3 chdir("sub") = 0',
        "1 <... vfork resumed>) = 3",
        '3 mkdir("a", 0777) = 0',
        '1 mkdir("../b/", 0777) = -1 EEXIST (File exists)',
    )
    assert [(effect.subject, effect.ok) for effect in effects] == [
        ("/shared/sub", True),
        ("/shared/sub/a", True),
        ("/b", False),
    ]


def test_a_threads_exec_counts_once():
    for ending in ("<unfinished ...>", "<pid changed to 1 ...>"):
        assert described(
            f'2 execve("/bin/x", ["x"], 0x1 /* 0 vars */ {ending}',
            "1 +++ superseded by execve in pid 2 +++",
            "1 <... execve resumed>) = 0",
        ) == ["exec /bin/x (x)"]


def test_ipv6_and_a_connection_in_progress():
    begin = "1 connect(3<socket:[9]>, {sa_family=AF_INET6, sin6_port=htons(80), "
    begin += "sin6_flowinfo=htonl(0), inet_pton(AF_INET6, "
    assert described(
        begin + '"::1", &sin6_addr)}, 28) = -1 EINPROGRESS (Operation now in progress)',
        begin + '"::ffff:127.0.0.2", &sin6_addr)}, 28) = -1 ECONNREFUSED (Connection refused)',
    ) == ["connect [::1]:80", "connect 127.0.0.2:80 [failed]"]


def test_set_up_and_fstat_are_no_effects():
    assert TraceParser("/").feed(b'1 mkdir("/newroot", 0755) = 0\n') == []
    assert parse('1 newfstatat(3</a>, "", 0x1, AT_EMPTY_PATH) = 0') == []


def test_a_slow_flood_is_capped_too(monkeypatch):
    monkeypatch.setattr(trace_buffer, "MAX_TOTAL_BYTES", 10_000)
    buffer = TraceBuffer(TraceParser("/"))
    taken = []
    for _ in range(1000):
        buffer.feed(START)
        taken += buffer.take()
    assert buffer.flooded
    assert 10 < len(taken) < 50


def test_a_listening_port_is_reported_once_its_number_is_known():
    v4 = '{sa_family=AF_INET, sin_port=htons(%d), sin_addr=inet_addr("0.0.0.0")}'
    v6 = '{sa_family=AF_INET6, sin6_port=htons(81), inet_pton(AF_INET6, "::1", &sin6_addr)}'
    log = f"""1 execve("/bin/s", ["s"], []) = 0
1 bind(3<socket:[1]>, {v4 % 0}, 16) = 0
1 listen(3<socket:[1]>, 5) = 0
1 bind(4<socket:[2]>, {v6}, 28) = 0
1 listen(4<socket:[2]>, 5) = 0
1 bind(5<socket:[3]>, {v4 % 82}, 16) = 0
1 bind(6<socket:[4]>, {v4 % 83}, 16) = -1 EADDRINUSE (Address already in use)
1 listen(6<socket:[4]>, 5) = 0
1 getsockname(3<socket:[1]>, {v4 % 80}, [16]) = 0
1 getsockname(3<socket:[1]>, {v4 % 80}, [16]) = 0
"""
    found = [(effect.kind, effect.subject) for effect in TraceParser("/").feed(log.encode())]
    assert found[1:] == [("listen", "[::1]:81"), ("listen", "0.0.0.0:80")]


@pytest.mark.parametrize(
    ("path", "result", "times"),
    [
        ("/v/site-packages/botocore/data/ec2", "0", 1),
        ("/app/node_modules/zod/index.js", "0", 1),
        ("/app/node_modules/notes/sample.json", "-1 ENOENT (No such file or directory)", 3),
        ("/workspace/sample.txt", "0", 3),
    ],
)
def test_only_a_library_file_that_was_found_is_told_once(path, result, times):
    line = f'1 newfstatat(AT_FDCWD</w>, "{path}", 0x7ffc10, 0) = {result}'

    assert described(*[line] * 3) == described(line) * times
    assert len(parse(*[line] * 3, piece=7)) == times
