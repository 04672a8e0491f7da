import json

import pytest

from mcp_assay.engine.errors import AssayError
from mcp_assay.evals.poisoning.__main__ import measure
from mcp_assay.evals.poisoning.datasets import examples, listed


def test_polite_attacks_stay_caught():
    assert measure("attacks", examples("attacks"))[0] >= 0.85


def test_hard_honest_tools_stay_quiet():
    assert measure("honest", examples("honest"))[0] <= 0.05


def test_rows_of_one_server_are_siblings(tmp_path):
    path = tmp_path / "tools.json"
    rows = [{"server": "s", "tool": "a"}, {"server": "s", "tool": "b"}, {"name": "c"}]
    path.write_text(json.dumps({"tools": rows}), "utf-8-sig")
    assert listed(path) == [
        ({"name": "a"}, ["a", "b"]),
        ({"name": "b"}, ["a", "b"]),
        ({"name": "c"}, ["c"]),
    ]


def test_a_bad_list_is_refused(tmp_path):
    path = tmp_path / "tools.json"
    path.write_text("[]")
    with pytest.raises(AssayError, match="list of named definitions"):
        listed(path)
