"""Launch lines as people write them: other launchers, every flag, wrappers and bridges."""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from uv import find_uv_bin

from mcp_assay.adapters.prepare.npm import npm_options
from mcp_assay.adapters.prepare.step import identify
from mcp_assay.engine.core.errors import AssayError, UsageError
from mcp_assay.engine.targets.bridges import Bridged, behind_bridge
from mcp_assay.engine.targets.grants import Grants
from mcp_assay.engine.targets.launch import LocalLaunch, PythonLaunch, parse_launch
from mcp_assay.engine.targets.request import TargetRequest
from mcp_assay.engine.targets.wrappers import Line, unwrap
from mcp_assay.engine.traffic.naming import name_of_command
from mcp_assay.server.flags.line import for_line

pytestmark = pytest.mark.unit

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)
URL = "https://notes.test/mcp"


def parse(line):
    return parse_launch(shlex.split(line))


def caller(line, urls=()):
    grants = Grants(TargetRequest(cwd="/p"), ["/p"], os.path.join, urls=dict.fromkeys(urls, {}))  # noqa: RUF024
    return grants.request(shlex.split(line))


@pytest.mark.parametrize(
    "line",
    [
        "env npx -y notes@1 x",
        "/usr/bin/env -i -u A npx notes@1 x",
        "sh -c 'npx -y notes@1 x'",
        "/bin/bash -l -c 'exec npx \"notes@1\" x 2>/dev/null'",
        "zsh -lc 'env npx notes@1 x'",
        "cmd /c call npx.cmd notes@1 x",
        "wsl -d Ubuntu -e bash -c 'npx notes@1 x'",
        "bunx --bun notes@1 x",
        "bun x notes@1 x",
        "pnpm --silent dlx --reporter silent notes@1 x",
        "yarn dlx -q notes@1 x",
        "npm --yes exec -- notes@1 x",
        "npm exec notes@1 --yes -- x",
        "npx -yq --cache /c --fetch-retries 3 --no-audit --prefer-off notes@1 x",
        "npx --legacy-peer-deps --before 2025-01-01 notes@1 x",
        "node /opt/npm/bin/npx-cli.js -y notes@1 x",
        "deno run -A npm:notes@1 x",
    ],
)
def test_lines_that_are_an_npm_package(line):
    launch = parse_launch(caller(line).command)
    assert (launch.packages, launch.bin, launch.args) == (("notes@1",), "", ("x",))


def test_a_call_names_the_program():
    launch = parse("npx -p notes -c 'notes-mcp --stdio'")
    assert (launch.bin, launch.args, launch.plain) == ("notes-mcp", ("--stdio",), True)


@pytest.mark.parametrize(
    "line",
    [
        "pipx run --python 3.12 notes==1 x",
        "pipx run --no-cache --python=3.12 --spec notes==1 notes -- x",
        "python3 -m pipx run --python 3.12 notes==1 x",
        "uv -q tool run -p3.12 --from notes@1 notes.exe x",
        "uvx -qUn -P other --cache-dir /c --no-python-downloads -p 3.12 notes@1 x",
        "uv run --no-project --with notes==1 --python 3.12 notes x",
        "bash -c 'uvx -p 3.12 notes@1 x'",
    ],
)
def test_lines_that_are_a_python_package(line):
    assert parse_launch(caller(line).command) == PythonLaunch(
        "notes==1", "notes", ("x",), (), "3.12"
    )


@pytest.mark.parametrize(
    "line",
    [
        "uv run --with mcp mcp run server.py",
        "uv --directory app run --with notes notes",
        "uv run --with httpx notes",
        "pipx run server.py",
        "npm run exec",
        "./sh -c 'npx notes'",
        "/bin/../p/env npx notes",
    ],
)
def test_lines_that_only_look_like_a_package(line):
    assert isinstance(parse(line), LocalLaunch)


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("env A=1 npx notes", "setting A"),
        ("env A=1 python server.py", "setting A"),
        ("sh -c 'export A=1; npx notes'", "setting A"),
        ("cmd /c set A=1 '&&' npx notes", "setting A"),
        ("sh -c 'cd /etc && npx notes'", "code on the command line"),
        ("sh -c 'npx notes | tee log'", "code on the command line"),
        ("sh -c 'npx notes $HOME'", "code on the command line"),
        ("sh -c 'true; npx notes'", "code on the command line"),
        ("sh -c 'npx notes a\"b'", "code on the command line"),
        ("sh -c 'npx --registry https://x.test notes'", "name and version only"),
        ("npx --regis https://x.test notes", "name and version only"),
        ("npx --ignore-scripts=false notes", "name and version only"),
        ("npx --no-ignore-scripts notes", "name and version only"),
        ("npx --before=--registry notes", "name and version only"),
        ("pnpm dlx --allow-build notes notes", "name and version only"),
        ("pipx run -i https://x.test notes", "name and version only"),
        ("pipx run --pip-args=--pre notes", "written|uvx"),
        ("uvx -ihttps://x.test notes", "name and version only"),
        ("uvx --no-binary notes", "name and version only"),
        ("uvx run notes", "uvx NAME"),
        (f"npx mcp-remote {URL}", "--allow-url"),
    ],
)
def test_what_a_caller_is_still_refused(line, why):
    with pytest.raises(UsageError, match=why):
        caller(line)


def test_every_flag_of_npx_takes_a_value_if_it_does_in_npm():
    npm = Path(os.path.realpath(shutil.which("npm"))).parents[1]
    script = """
        const {definitions} = require(require.resolve('@npmcli/config/lib/definitions', {paths: [process.argv[1]]}));
        console.log(JSON.stringify(Object.entries(definitions).map(
            ([name, {type}]) => [name, [].concat(type).includes(Boolean)])))"""  # noqa: E501
    flags = json.loads(subprocess.check_output(["node", "-e", script, npm]))
    assert len(flags) > 100
    for name, is_switch in flags:
        words = [f"--{name}"] if is_switch else [f"--{name}", "value"]
        launch = parse_launch(["npx", *words, "notes", "x"])
        assert launch.args == ("x",), name
        # Nothing that we pass on can take the word after it, which is our --ignore-scripts.
        assert is_switch or all("=" in word for word in npm_options(launch)), name


def test_an_unknown_flag_of_npx_cannot_take_ours_for_its_value():
    assert npm_options(parse("npx --new-flag --force notes")) == ["--new-flag=true", "--force"]


def test_every_flag_of_uvx_takes_a_value_if_its_help_says_so():
    text = subprocess.check_output([find_uv_bin(), "tool", "run", "--help"], text=True)
    flags = re.findall(r"(?m)^ {2,6}(?:(-\w), )?(--[\w-]+)( <)?", text)
    assert len(flags) > 50
    for short, long, valued in flags:
        for flag in filter(None, (short, long)):
            words = [flag, "value"] if valued else [flag]
            assert parse_launch(["uvx", *words, "notes", "x"]).args == ("x",), flag


@pytest.mark.parametrize(
    ("script", "line"),
    [
        ("A=1 B='x y' exec n 'a;b'", Line(["n", "a;b"], {"A": "1", "B": "x y"})),
        ("set -e; cd 'my app' && export A=1\nn", Line(["n"], {"A": "1"}, ["my app"])),
        ('n "$A/b" $B', Line(["n", "${A}/b", "${B}"], has_variables=True)),
        (". ~/.nvm/nvm.sh; nvm use 20 && n", Line(["n"])),
        ("source .env && n", Line(["n"], env_files=[".env"])),
        ("source v/bin/activate && python s.py", Line(["v/bin/python", "s.py"])),
    ],
)
def test_set_up_before_the_command(script, line):
    assert unwrap(["bash", "-c", script], own_files=True) == line


@pytest.mark.parametrize(
    "script",
    [
        *("n | m", "n > f", "n &", "m; n", "m || n", "n $(m)", "n `m`", 'n "$(m)"', 'n "$@"'),
        *("(n)", "n 'a", "eval n", "cd a", "source setup.sh && n", ". ./.profile; n", "n # m"),
    ],
)
def test_a_script_that_does_more_stays_behind_its_shell(script):
    assert unwrap(["sh", "-c", script]) == Line(["sh", "-c", script])


@seeded
@given(st.lists(st.text("ab '\"#;&|é-/\\\n"), max_size=4), st.sampled_from(["sh", "bash"]))
def test_unwrapping_undoes_quoting(args, shell):
    words = ["n", *(arg.replace("\\\n", "") for arg in args)]
    if not any("\\\n" in word for word in words):
        assert unwrap([shell, "-c", shlex.join(words)]).words == words


PIECES = "sh -c env cmd /c npx uvx uv run tool pipx npm exec -- - -p -w --with A=1 && mcp-remote"


@seeded
@given(st.lists(st.sampled_from([*PIECES.split(), "", URL]) | st.text("a '\"$\\&;=", max_size=6)))
def test_any_words_are_read_or_refused(words):
    with contextlib.suppress(UsageError):
        bridged = behind_bridge(words)
        assert bridged is None or bridged.url == URL
    with contextlib.suppress(UsageError):
        assert unwrap(words, own_files=True).words or not words


@pytest.mark.parametrize(
    "line",
    [
        f"npx -y mcp-remote@latest {URL} 9696 --header 'A: b' --resource https://other.test",
        f"bunx mcp-remote --allow-http {URL} --header A:b",
        f"sh -c 'npx mcp-remote --resource https://other.test {URL} --header A:b'",
        f"npx supergateway --streamableHttp {URL} --header A:b",
        f"uvx mcp-proxy --transport streamablehttp -H A b {URL}",
        f"/opt/bin/mcp-proxy --headers A b {URL}",
    ],
)
def test_a_bridge_is_its_url(line):
    assert behind_bridge(shlex.split(line)) == Bridged(URL, {"A": "b"})
    request = caller(line, [URL])
    assert (request.url, request.command, request.headers) == (URL, [], {})
    by_operator = for_line(TargetRequest(cwd="/"), shlex.split(line))
    assert (by_operator.url, by_operator.command, by_operator.headers) == (URL, [], {"A": "b"})


@pytest.mark.parametrize(
    "line",
    [
        f"npx -p other mcp-remote {URL}",
        f"npx -p other -p mcp-remote mcp-remote {URL}",
        f"npx --registry https://x.test mcp-remote {URL}",
        f"uvx mcp-proxy --port 81 notes --api {URL}",
        f"npx supergateway --stdio 'npx notes' --baseUrl {URL}",
        f"npx notes {URL}",
    ],
)
def test_other_code_is_no_bridge(line):
    assert behind_bridge(shlex.split(line)) is None


def test_the_operators_assignments_are_variables():
    request = for_line(TargetRequest(cwd="/"), shlex.split("env API_KEY=k MODE=m npx notes"))
    assert request.command == ["npx", "notes"]
    assert (request.secrets, request.env) == ({"API_KEY": "k"}, {"MODE": "m"})


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("dnx Notes.Mcp --yes", "dotnet tool install"),
        ("dotnet run --project notes", "dotnet publish"),
        ("go run code.test/notes@latest", "go install"),
        ("deno run -A jsr:@a/notes", "deno compile"),
    ],
)
def test_what_cannot_start_says_why_and_what_would(line, remedy):
    with pytest.raises(AssayError, match="offline") as refusal:
        identify(TargetRequest(command=line.split(), cwd="/"))
    assert remedy in refusal.value.next_step


@pytest.mark.parametrize(
    ("line", "name"),
    [("sh -c 'npx notes'", "sh"), ("env A=1 npx notes", "env"), ("uv tool run notes", "notes")],
)
def test_the_proxy_keeps_the_names_that_its_pins_are_under(line, name):
    assert name_of_command(shlex.split(line), "/p") == name
