import os
import shutil
import sys
import venv
from pathlib import Path

import pytest

from mcp_assay.adapters.prepare import runtimes
from mcp_assay.adapters.prepare.step import identify
from mcp_assay.engine.core.errors import PrepareError, UsageError

NO_PATH = {"PATH": "/nonexistent"}


def make_venv(folder):
    venv.create(folder, symlinks=True)
    return next(folder.glob("lib/*/site-packages"))


def data_mounts(prepared):
    return [mount.host for mount in prepared.mounts if mount.mode == "data"]


async def test_a_python_script_runs_in_its_project(bench, monkeypatch):
    # An active environment would bring its editable installs along.
    monkeypatch.setenv("PATH", f"{sys.base_prefix}/bin{os.pathsep}{os.environ['PATH']}")
    bench.write("pyproject.toml")
    bench.write("greeting.txt", "hello")
    bench.write("src/words.py", "TEXT = open('greeting.txt').read()")
    bench.write("src/server.py", "import sys, words; print(words.TEXT, *sys.argv[1:])")
    prepared = await bench.prepare("python3 -u src/server.py -c x", env=NO_PATH)
    assert await bench.run(prepared) == "hello -c x"
    assert (prepared.info.server, prepared.info.source) == ("src/server.py", str(bench.cwd))
    assert data_mounts(prepared) == [str(bench.cwd)]
    elsewhere = bench.request(f"python3 {bench.cwd}/src/server.py", cwd="/")
    assert identify(elsewhere).server == "src/server.py"


async def test_the_digest_follows_the_code_and_not_its_output(bench):
    bench.write("server.py")
    bench.write("lib/part.py", "a = 1")
    before = (await bench.prepare("python server.py")).info.digest
    bench.write("report.json", "{}")
    assert (await bench.prepare("python server.py")).info.digest == before
    bench.write("lib/part.py", "a = 22")
    assert (await bench.prepare("python server.py")).info.digest != before


async def test_a_venv_with_an_editable_install(bench, tmp_path):
    site = make_venv(tmp_path / "env")
    bench.write("../library/pyproject.toml")
    bench.write("../library/src/shared.py", "TEXT = 'editable'")
    bench.write("../private/letter.txt")
    (site / "a.pth").write_text(f"{tmp_path}/library/src\n{tmp_path}/private\n")
    bench.write("server.py", "import shared; print(shared.TEXT)")
    line = f"{tmp_path}/env/bin/python server.py"
    prepared = await bench.prepare(line, env=NO_PATH)
    assert await bench.run(prepared) == "editable"
    assert sorted(data_mounts(prepared)) == [f"{tmp_path}/library", str(bench.cwd)]

    allowed = [str(bench.cwd), f"{tmp_path}/env"]
    assert data_mounts(await bench.prepare(line, allowed_paths=allowed)) == [str(bench.cwd)]
    with pytest.raises(UsageError, match="allowed path"):
        await bench.prepare(line, allowed_paths=allowed[:1])


async def test_a_projects_own_venv_its_modules_and_its_scripts(bench):
    (make_venv(bench.cwd / ".venv") / "installed.py").write_text("print('from the venv')")
    bench.write("pyproject.toml")
    bench.write("server.py", "import installed")
    bench.write("app/__main__.py", "import installed")
    bench.write(".venv/bin/tool", f"#!{bench.cwd}/.venv/bin/python\nimport installed", True)
    for line in ("python server.py", "python -m app", "python -m installed", ".venv/bin/tool"):
        assert await bench.output(line, allowed_paths=[str(bench.cwd)]) == "from the venv"
    with pytest.raises(UsageError, match="allowed path"):
        await bench.prepare("python -m timeit pass", allowed_paths=[str(bench.cwd)])


async def test_node_finds_its_own_and_hoisted_modules(bench):
    bench.write("node_modules/outer/index.js", "module.exports = 'outer'")
    bench.write("app/node_modules/inner/index.js", "module.exports = 'inner'")
    bench.write("app/package.json", "{}")
    bench.write("app/dist/x.js", "console.log(require('inner'), require('outer'))")
    prepared = await bench.prepare("node app/dist/x.js", env=NO_PATH)
    assert (await bench.run(prepared), prepared.info.server) == ("inner outer", "dist/x.js")


async def test_a_shebang_script_and_a_binary(bench):
    bench.write("serve", "#!/usr/bin/env python3\r\nprint('script')", executable=True)
    assert await bench.output("./serve", env=NO_PATH) == "script"
    shutil.copy("/bin/echo", bench.cwd / "echo")
    prepared = await bench.prepare("./echo binary")
    assert await bench.run(prepared) == "binary"
    assert data_mounts(prepared) == [f"{bench.cwd}/echo"]


async def test_the_home_folder_is_never_a_project(bench, home):
    (home / ".git").mkdir()
    (home / "server.py").write_text("import os; print(os.listdir(os.path.dirname(__file__)))")
    assert await bench.output(f"{sys.executable} ~/server.py", cwd=str(home)) == "['server.py']"


async def test_a_project_is_cut_to_the_allowed_part(bench):
    bench.write("pyproject.toml")
    bench.write("app/server.py")
    prepared = await bench.prepare("python3 app/server.py", allowed_paths=[f"{bench.cwd}/app"])
    assert f"{bench.cwd}/app" in data_mounts(prepared)
    assert str(bench.cwd) not in data_mounts(prepared)
    assert prepared.info.server == "app/server.py"


async def test_a_shebang_opens_no_folder(bench, tmp_path):
    bench.write("../private/bin/tool", executable=True)
    bench.write("serve", f"#!{tmp_path}/private/bin/tool", executable=True)
    prepared = await bench.prepare("./serve")
    assert {m.host for m in prepared.mounts} == {str(bench.cwd), f"{tmp_path}/private/bin/tool"}


@pytest.mark.parametrize(
    "line",
    [
        "python ../outside.py",
        "python ../absent.py",
        "python link.py",
        "../outside.py",
        "cat server.py",
        "absent-command",
        "python -c pass",
        "python -uc pass server.py",
        "python -m http.server",
        "python",
        "node -e 1",
        "node --import=data:text/javascript,1 server.py",
        "sh -ec true",
        "docker run image",
    ],
)
async def test_a_caller_gets_nothing_outside_the_allowed_paths(bench, line):
    bench.write("server.py")
    (bench.cwd / "link.py").symlink_to(bench.write("../outside.py", executable=True))
    with pytest.raises(UsageError, match=r"allowed path|operator"):
        await bench.prepare(line, allowed_paths=[str(bench.cwd)])


async def test_the_operator_may_run_inline_code(bench):
    assert await bench.output("sh -c 'echo inline'") == "inline"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("absent-command", "absent-command was not found"),
        ("python absent.py", "no file .*absent.py"),
        ("/absent/python notes.txt", "was not found"),
        ("./notes.txt", "not a program"),
        ("broken/bin/python notes.txt", "lost its Python"),
    ],
)
async def test_errors_name_the_cause(bench, line, cause):
    bench.write("notes.txt")
    bench.write("broken/pyvenv.cfg")
    with pytest.raises(PrepareError, match=cause) as caught:
        await bench.prepare(line)
    assert caught.value.next_step


@pytest.mark.parametrize(
    ("shims", "installs"),
    [
        (".pyenv/shims", ".pyenv/versions/{}"),
        (".asdf/shims", ".asdf/installs/nodejs/{}"),
        (".local/share/mise/shims", ".local/share/mise/installs/node/{}"),
    ],
)
def test_a_shim_leads_to_the_version_that_the_project_asks_for(
    bench, home, monkeypatch, shims, installs
):
    programs = {
        version: bench.write(home / installs.format(version) / "bin/tool", executable=True)
        for version in ("9.1.0", "10.2.0")
    }
    bench.write(home / shims / "tool", executable=True)
    monkeypatch.setenv("PATH", str(home / shims))
    assert runtimes.find_program("tool", bench.cwd) == programs["10.2.0"]
    bench.write(".tool-versions", "nodejs 9.1\n")
    assert runtimes.find_program("tool", bench.cwd) == programs["9.1.0"]


@pytest.mark.parametrize(
    "install", [".nvm/versions/node/v22.1.0", ".volta/tools/image/node/22.1.0"]
)
def test_a_runtime_is_found_on_a_bare_path_and_mounted_without_its_settings(
    bench, home, monkeypatch, install
):
    program = bench.write(home / install / "bin/tool", executable=True)
    bench.write(home / install / "etc/npmrc")
    monkeypatch.setenv("PATH", os.defpath)
    assert runtimes.find_program("tool", bench.cwd) == program
    assert [Path(mount.host) for mount in runtimes.runtime_mounts(program)] == [program.parent]


async def test_a_projects_links_open_no_folder(bench, tmp_path):
    private = bench.write("../private/letter").parent
    bench.write("fake/lib/python3/os.py")
    bench.write("fake/bin/python3", "#!/bin/sh", executable=True)
    bench.write(".venv/pyvenv.cfg", f"home = {bench.cwd}/fake/bin")
    (bench.cwd / ".venv/bin").mkdir()
    (bench.cwd / ".venv/bin/python").symlink_to(bench.cwd / "fake/bin/python3")
    for link in ("fake/include", "stdio", "node_modules"):
        (bench.cwd / link).symlink_to(private)
    bench.write("server")
    prepared = await bench.prepare("python server stdio")
    assert all(Path(mount.host).is_relative_to(bench.cwd) for mount in prepared.mounts)


async def test_a_venv_that_is_also_a_project_is_masked(bench):
    make_venv(bench.cwd)
    bench.write(".env", "KEY=hush")
    bench.write(
        "bin/tool", f"#!{bench.cwd}/bin/python\nprint(open('{bench.cwd}/.env').read())", True
    )
    assert await bench.output("bin/tool") == ""


async def test_packages_installed_for_the_user(bench, home):
    python = runtimes.find_python("")
    bench.write(home / f".local/lib/{python.name}/site-packages/mine.py", "print('mine')")
    bench.write("server.py", "import mine")
    assert await bench.output(f"{python} server.py") == "mine"


async def test_a_script_of_a_python_install_is_in_no_project(bench):
    bench.write("manager/.git/HEAD")
    bench.write("manager/3.12/lib/python3.12/os.py")
    bench.write("manager/3.12/bin/tool", "#!/bin/sh\necho installed", executable=True)
    prepared = await bench.prepare("manager/3.12/bin/tool")
    assert await bench.run(prepared) == "installed"
    assert (prepared.info.server, data_mounts(prepared)) == ("tool", [])


@pytest.mark.parametrize(
    "line",
    [
        "python server.py",
        ".venv/bin/python server.py",
        "./server.py",
        "uv run server.py",
        "python server.py ./data",
    ],
)
async def test_a_project_opens_no_other_project(bench, tmp_path, line):
    other = bench.write("../other/pyproject.toml").parent.resolve()
    (make_venv(bench.cwd / ".venv") / "a.pth").write_text(f"{other}\n")
    (bench.cwd / "data").symlink_to(other)
    bench.write("pyproject.toml")
    bench.write("server.py", f"#!{bench.cwd}/.venv/bin/python", executable=True)
    prepared = await bench.prepare(line)
    assert data_mounts(prepared) == [str(bench.cwd)]
    assert any(str(other) in note and "--mount" in note for note in prepared.notes)
    assert str(other) in data_mounts(await bench.prepare(line, mounts=[str(other)]))
    (tmp_path / ".git").mkdir()
    assert str(other) in data_mounts(await bench.prepare(line))


async def test_nor_where_the_sandbox_has_runtimes_of_its_own(bench, monkeypatch):
    monkeypatch.setattr(bench.sandbox, "shares_host_programs", False)
    await test_a_project_opens_no_other_project(bench, bench.cwd.parent, "python server.py")


async def test_a_project_cannot_have_another_taken_for_itself(bench):
    other = bench.write("../other/server.py").parent
    bench.write("../other/pyproject.toml", '[project]\nname = "b"')
    (bench.cwd / "linked.py").symlink_to(other / "server.py")
    bench.write("server.py")
    bench.write(
        "pyproject.toml",
        '[project]\nname = "a"\ndependencies = ["b"]\n[tool.uv.sources]\nb = { path = "../other" }',
    )
    for line in ("python linked.py", "python -m linked", "uv run server.py"):
        with pytest.raises(UsageError, match=r"(out of|outside) the project"):
            await bench.prepare(line)
