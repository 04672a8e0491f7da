"""Argument sets that surely break a tool's input schema, each in one way."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from mcp_assay.engine.schema import nodes
from mcp_assay.engine.schema.fields import Path, label
from mcp_assay.engine.schema.generate import with_value
from mcp_assay.engine.schema.keywords import has_type, names
from mcp_assay.engine.schema.nodes import Node
from mcp_assay.engine.schema.patterns import MAX_SAMPLE

Kind = Literal["wrong-type", "missing-required", "outside-enum", "out-of-range", "too-long"]

MAX_SETS = 4
_UNLISTED = "unlisted-choice"
# Many servers turn a number into a string or back, which is no flaw, so containers come first.
_MISFITS: tuple[Any, ...] = ({"unexpected": 1}, "unexpected", [1])


@dataclass(frozen=True)
class Invalid:
    field_label: str
    kind: Kind
    arguments: dict[str, Any]


def _breaches(node: Node) -> Iterator[tuple[Kind, object]]:
    """Values that every branch of the node refuses."""
    shapes = node.shapes
    if not shapes or not all({"type", "enum"} & shape.keywords.keys() for shape in shapes):
        return
    for misfit in _MISFITS:
        if not any(has_type(misfit, shape.type) for shape in shapes):
            yield "wrong-type", misfit
            break
    texts = [shape for shape in shapes if shape.type == "string"]
    if texts and all(shape.choices and _UNLISTED not in shape.choices for shape in texts):
        yield "outside-enum", _UNLISTED
    longest = max((shape.keywords.get("maxLength", math.inf) for shape in texts), default=-1)
    if 0 <= longest < MAX_SAMPLE:
        yield "too-long", "a" * (int(longest) + 1)
    numbers = [shape.keywords for shape in shapes if shape.type in ("integer", "number")]
    highs: list[Any] = [
        one.get("maximum", one.get("exclusiveMaximum", math.inf)) for one in numbers
    ]
    lows: list[Any] = [
        one.get("minimum", one.get("exclusiveMinimum", -math.inf)) for one in numbers
    ]
    # Below the minimum first: one past a large maximum may be a lot of work for the target.
    if numbers and min(lows) > -1e15:
        yield "out-of-range", math.floor(min(lows)) - 1
    elif numbers and max(highs) < 1e6:
        yield "out-of-range", math.ceil(max(highs)) + 1


def _certain_places(node: Node, value: object) -> Iterator[Node]:
    """The places under `node` that no other branch of a union could excuse."""
    shapes = [shape for shape in node.shapes if shape.type != "null"]
    if len(shapes) != 1 or shapes[0].is_leaf or not has_type(value, shapes[0].type):
        return
    present: dict[Any, Any] = value if isinstance(value, dict) else {}
    if isinstance(value, list) and "contains" not in shapes[0].keywords:
        present = dict(enumerate(value))
    declared = shapes[0].keywords.get("properties", {})
    for child in sorted(shapes[0].children(), key=lambda one: one.path[-1] not in present):
        key = child.path[-1]
        if key in declared or (isinstance(key, int) and key in present):
            yield child
            if key in present:
                yield from _certain_places(child, present[key])


def invalid_sets(schema: object, arguments: dict[str, Any]) -> list[Invalid]:
    """At most MAX_SETS variations of valid `arguments`, each of another kind."""
    first: dict[Kind, tuple[Path, object]] = {}
    for node in _certain_places(nodes.root(schema), arguments):
        for kind, value in _breaches(node):
            first.setdefault(kind, (node.path, value))
    found = [
        Invalid(label(path), kind, with_value(schema, arguments, path, value))
        for kind, (path, value) in first.items()
    ]
    required = names(schema.get("required")) if isinstance(schema, dict) else []
    if name := next((name for name in required if name in arguments), None):
        rest = {key: value for key, value in arguments.items() if key != name}
        found.insert(1, Invalid(name, "missing-required", rest))
    return found[:MAX_SETS]
