"""The lists in evals/lists, and the benchmark that reads them."""

import json
import subprocess
import sys

import pytest

from mcp_assay.evals.corpus import cases
from mcp_assay.evals.releases import LISTS
from mcp_assay.evals.timed_run import Costs, _sample, split_time


@pytest.mark.unit
@pytest.mark.parametrize("file", sorted(LISTS.glob("*.json")), ids=lambda file: file.stem)
def test_each_listed_release_is_pinned(file):
    listed = json.loads(file.read_bytes())
    lines = [line for _, _, line, _ in cases(listed)]
    lines += [entry["command"] for entry in listed.get("servers", ())]
    assert lines
    for line in lines:
        assert any("@" in word[1:] or "==" in word for word in line), line


@pytest.mark.unit
def test_time_goes_to_the_phase_that_was_last_announced():
    said = [(1, "prepare: npm"), (11, "start"), (13, "reach"), (14, "probe"), (15, "3 of 9 done")]
    clock = split_time([(at, f"mcp-assay: {line}\n") for at, line in said], 20)
    assert clock == {"start": 3, "install": 10, "reach": 1, "probe": 6}


@pytest.mark.parametrize(
    ("text", "only", "cause"),
    [
        ("[", [], "is not a list of releases"),
        ('{"servers": [{"name": "a"}]}', [], 'each with a "name" and a "command"'),
        ('{"servers": [{"name": "a", "command": ["a"]}]}', ["b"], "no server in the list matches"),
    ],
)
def test_a_bad_list_is_named(text, only, cause, tmp_path):
    (file := tmp_path / "list.json").write_text(text)
    command = [sys.executable, "-m", "mcp_assay.evals.servers", "--list", file, *only]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 2
    assert cause in done.stderr


def test_memory_that_a_fork_shares_counts_once():
    source = """
import os, sys
held = b"x" * 200_000_000
if os.fork() == 0:
    own = b"y" * 50_000_000
    print(flush=True)
sys.stdin.read()
"""
    pipe, costs = subprocess.PIPE, Costs()
    with subprocess.Popen([sys.executable, "-c", source], stdin=pipe, stdout=pipe) as process:
        process.stdout.readline()
        _sample(process.pid, costs)
    assert 250 < costs.megabytes < 350
