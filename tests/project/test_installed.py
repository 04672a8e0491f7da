"""The package works away from the checkout, next to a user's own server.py."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from mcp_assay.evals.drive import alarms, audit_by_cli
from mcp_assay.evals.twins.catalog import twin_named

CHECKOUT = Path(__file__).resolve().parents[2]
PACKAGES = ("adapters", "engine", "evals", "server")
# .ci/run names a recent one from conda-forge.
OTHER_PYTHON = os.environ.get("MCP_ASSAY_TEST_PYTHON") or sys.executable


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_wheel(source):
    run(find_uv_bin(), "build", "--wheel", cwd=source)
    return str(next(source.glob("dist/*.whl")))


def as_git_url(source):
    for step in ("init", "add .", "commit --no-gpg-sign -m Start"):
        run("git", "-c", "user.name=a", "-c", "user.email=a@sample.test", *step.split(), cwd=source)
    return f"git+{source.as_uri()}"


def files_in(folder):
    paths = (path for name in PACKAGES for path in (folder / name).rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in paths if "__pycache__" not in path.parts}


@pytest.mark.parametrize(
    ("packaged", "python"),
    [(as_wheel, OTHER_PYTHON), (as_git_url, sys.executable)],
    ids=["wheel", "git"],
)
def test_an_installed_copy_audits_a_users_server_py(packaged, python, tmp_path):
    source, venv, project = tmp_path / "source", tmp_path / "venv", tmp_path / "project"
    for name in PACKAGES:
        shutil.copytree(CHECKOUT / name, source / name, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, source)
    shipped = files_in(source)
    pins = f"--constraints={CHECKOUT / '.ci/requirements.txt'}"
    run(find_uv_bin(), "venv", "--python", python, venv, cwd=tmp_path)
    run(find_uv_bin(), "pip", "install", "--python", venv, pins, packaged(source), cwd=tmp_path)
    shutil.rmtree(source)

    installed = next(venv.glob("lib/*/site-packages/mcp_assay"))
    assert shipped <= files_in(installed)
    twin = twin_named("python-words-shell")
    project.mkdir()
    shutil.copy(installed / "evals/twins/python/kit.py", project)
    shutil.copy(installed / "evals/twins/python/words.py", project / "server.py")

    program = [str(venv / "bin/mcp-assay")]
    command = [os.path.realpath(python), "server.py", twin.edition]
    report = audit_by_cli(command, project, program=program)
    assert {(one.check, one.tool, one.argument) for one in alarms(report)} == twin.expected
