"""Which tools to probe first, and how long the rest will take."""

import math
import time
from collections.abc import Callable, Iterable, Mapping

from mcp_assay.engine.core.model import Unit
from mcp_assay.engine.core.text import one_line
from mcp_assay.engine.ports.target import Operation
from mcp_assay.engine.reach.ordinary_call import Recipe
from mcp_assay.engine.runtime.work import carries_input, is_work
from mcp_assay.engine.schema.roles import manner

TELL_EVERY_SECONDS = 3
_LIKELIEST_FIRST = (("exec",), ("read", "list", "write", "delete"), ("listener", "http"))


def unit_name(operation: Operation) -> str:
    return f"tool:{operation.name}"


def _size(operation: Operation) -> int:
    """It stands for the number of probes: each argument gets its own."""
    properties = operation.schema.get("properties")
    return 1 + (len(properties) if isinstance(properties, dict) else 0)


def _unlikeliness(recipe: Recipe | None) -> int:
    """Lowest where the ordinary call's input reached a program, then a file, then a request."""
    if recipe and (call := recipe.exchange):
        for place, kinds in enumerate(_LIKELIEST_FIRST):
            if carries_input(call, [e for e in call.effects if e.kind in kinds and is_work(e)]):
                return place
    return len(_LIKELIEST_FIRST)


def in_probing_order(tools: Iterable[Operation], recipes: Mapping[str, Recipe]) -> list[Operation]:
    """Readers go before a writer spoils their data, and long ones early, so lanes end together."""
    return sorted(
        tools, key=lambda tool: (manner(tool), _unlikeliness(recipes.get(tool.name)), -_size(tool))
    )


def slowest_first(tools: list[Operation], recipes: Mapping[str, Recipe]) -> list[Operation]:
    """For several lanes: one takes the slow tool that the others would else end by waiting for."""
    slow = [recipe for tool in tools if (recipe := recipes.get(tool.name)) and recipe.is_slow]
    slowest = max(slow, key=lambda recipe: recipe.seconds * _size(recipe.operation), default=None)
    return sorted(tools, key=lambda tool: not (slowest and tool.name == slowest.operation.name))


class Forecast:
    def __init__(self, tools: Iterable[Operation], clock: Callable[[], float] = time.monotonic):
        self._left = {one_line(unit_name(tool), 2000): _size(tool) for tool in tools}
        self._done = 0
        self._clock = clock
        self._began = self._told = clock()

    def after(self, units: Iterable[Unit]) -> str:
        """The time left at the pace so far, or "" if it is not the moment to tell."""
        self._done += sum(self._left.pop(unit.name, 0) for unit in units)
        now = self._clock()
        if not self._done or not self._left or now - self._told < TELL_EVERY_SECONDS:
            return ""
        self._told = now
        seconds = (now - self._began) * sum(self._left.values()) / self._done
        if seconds > 90:
            return f"about {round(seconds / 60)} min left"
        return f"about {5 * math.ceil(seconds / 5)} s left"
