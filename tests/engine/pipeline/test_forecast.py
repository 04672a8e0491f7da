from types import SimpleNamespace

import pytest

from mcp_assay.engine.core.effects import Effect
from mcp_assay.engine.core.model import Step, Unit
from mcp_assay.engine.pipeline.forecast import Forecast, in_probing_order, slowest_first
from mcp_assay.engine.ports.target import Operation, Reply
from mcp_assay.engine.runtime.trial import Exchange


@pytest.mark.unit
def test_the_time_left_follows_the_arguments_that_are_left():
    sizes = {"a": "x", "b": "x", "c": "xyz", "d": "abcdefghijklmno"}
    tools = [
        Operation(n, "tool", "", {"properties": dict.fromkeys(s)}, {}) for n, s in sizes.items()
    ]
    forecast = Forecast(tools, iter([0, 1, 4, 50, 60]).__next__)
    told = [forecast.after([Unit(name=f"tool:{name}")]) for name in sizes]
    assert told == ["", "about 20 s left", "about 2 min left", ""]


@pytest.mark.unit
def test_tools_whose_input_reaches_a_program_or_a_file_are_probed_first():
    effects = {
        "get_plain": [],
        "get_file": [Effect("read", "/work/sample", ok=True)],
        "get_program": [Effect("exec", "/bin/echo", ok=True, argv=("echo", "sample"))],
        "get_other_program": [Effect("exec", "/bin/date", ok=True, argv=("date",))],
    }
    tools = [Operation(name, "tool", "", {}, {}) for name in effects]
    recipes = {
        tool.name: SimpleNamespace(
            exchange=Exchange(
                Step(tool=tool.name), tool, {"text": "sample"}, Reply("ok"), effects[tool.name]
            )
        )
        for tool in tools
    }
    order = [tool.name for tool in in_probing_order(tools, recipes)]
    assert order == ["get_program", "get_file", "get_plain", "get_other_program"]


@pytest.mark.unit
@pytest.mark.parametrize(
    ("seconds", "order"), [((0.1, 0.2, 0.1, 0.3), "abcd"), ((0.1, 3, 2, 0.3), "cabd")]
)
def test_only_the_slow_tool_with_the_most_work_goes_ahead(seconds, order):
    sizes = {"a": "x", "b": "x", "c": "xyz", "d": "x"}
    tools = [
        Operation(n, "tool", "", {"properties": dict.fromkeys(s)}, {}) for n, s in sizes.items()
    ]
    recipes = {
        tool.name: SimpleNamespace(operation=tool, seconds=taken, is_slow=taken > 1)
        for tool, taken in zip(tools, seconds, strict=True)
    }
    assert "".join(tool.name for tool in slowest_first(tools, recipes)) == order
