"""The MCP Inspector's CLI starts a new server process for each call."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest

from mcp_assay.evals.twins.catalog import twin_named
from tests.e2e.faces import ASSAY

PACKAGE = "@modelcontextprotocol/inspector@2.12.0"


@pytest.fixture
def inspector():
    folder = Path(os.environ["MCP_ASSAY_CACHE"]).with_name("mcp-inspector-2.12.0")
    if not (folder / "installed").exists():
        flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefix", folder]
        subprocess.run(["npm", "install", *flags, PACKAGE], check=True, capture_output=True)
        (folder / "installed").touch()
    return folder / "node_modules/.bin/mcp-inspector"


def test_one_shot_calls_drive_an_audit_to_its_end(inspector, tmp_path, assay_home):
    twin = twin_named("python-words-shell")
    command = twin.command(tmp_path)
    server = {
        "command": ASSAY[0],
        "args": [*ASSAY[1:], "serve", "--allow-path", str(Path(command[1]).parent)],
        "env": {"MCP_ASSAY_HOME": str(assay_home), "MCP_ASSAY_CACHE": str(tmp_path / "cache")},
    }
    (tmp_path / "config.json").write_text(json.dumps({"mcpServers": {"assay": server}}))
    offline = ["bwrap", "--unshare-net", "--ro-bind", "/", "/", "--dev", "/dev"]
    for writable in ("/proc", tmp_path, assay_home.parent):
        offline += ["--bind", writable, writable]

    def call(name, **arguments):
        words = ["--config", "config.json", "--server", "assay", "--method", "tools/call"]
        words += ["--tool-name", name, "--tool-arg", *(f"{k}={v}" for k, v in arguments.items())]
        env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
        output = subprocess.check_output(
            [*offline, inspector, "--cli", *words], cwd=tmp_path, env=env
        )
        return json.loads(output)["structuredContent"]

    progress = call("start_audit", target=shlex.join(command))
    while progress["status"] in ("queued", "running"):
        progress = call("get_progress", run_id=progress["run_id"], wait_seconds=25)
    assert progress["status"] == "completed", progress
    findings = call("list_findings", run_id=progress["run_id"], min_severity="medium")["findings"]
    assert {(f["check"], f["tool"], f["argument"]) for f in findings} == twin.expected
