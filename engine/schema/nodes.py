"""A schema as a lazy tree, with references and combinators resolved into plain alternatives."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from mcp_assay.engine.schema.keywords import (
    Keywords,
    both,
    entries,
    has_type,
    members,
    names,
    type_of,
    well_formed,
)
from mcp_assay.engine.schema.patterns import sample_matching

Path = tuple[str | int, ...]

MAX_DEPTH = 12
MAX_BRANCHES = 64
MAX_STEPS = 40_000
"""The work spent on one schema in one call. What is left unread counts as "any value"."""
PATTERN_STEPS = 100
MAP_KEY = "key"

_MAX_NESTED_COMBINATORS = 16
_TYPE_HINTS = {
    "object": ("properties", "required", "additionalProperties", "patternProperties"),
    "array": ("items", "prefixItems", "minItems"),
    "string": ("pattern", "format", "minLength", "maxLength"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}


class Document:
    """Resolves the parts of one schema, within one allowance of work."""

    def __init__(self, root: object) -> None:
        self._root = root
        self._steps = MAX_STEPS

    def spend(self, steps: int = 1) -> bool:
        self._steps -= steps
        return self._steps > 0

    @property
    def has_plenty(self) -> bool:
        """Half of the allowance is kept for what is required."""
        return self._steps > MAX_STEPS // 2

    def alternatives(self, raw: object, followed: set[int], depth: int = 0) -> list[Keywords]:
        """Adds to `followed` each schema that a reference led to."""
        if raw is False:
            return []
        if not isinstance(raw, dict) or depth > _MAX_NESTED_COMBINATORS or not self.spend():
            return [{}]
        if raw.get("not") in ({}, True):
            return []
        found = [well_formed(raw)]
        self.spend(_weight(found[0]))
        parts = entries(raw.get("allOf"))
        if (target := self._referred(raw.get("$ref"))) is not None:
            followed.add(id(target))
            parts = [target, *parts]
        # Supplying what either outcome asks for satisfies a condition without evaluating it.
        parts += [_needs_of(raw[key], raw) for key in ("then", "else") if key in raw]
        for part in parts:
            found = self._cross(found, self.alternatives(part, followed, depth + 1))
        for key in ("anyOf", "oneOf"):
            if branches := entries(raw.get(key)):
                options = [
                    option
                    for branch in branches
                    for option in self.alternatives(branch, followed, depth + 1)
                ]
                found = self._cross(found, _exclusive(options) if key == "oneOf" else options)
        return found

    def _cross(self, firsts: list[Keywords], seconds: list[Keywords]) -> list[Keywords]:
        found: list[Keywords] = []
        for first in firsts:
            for second in seconds:
                cost = 1 + _weight(first) + _weight(second)
                if len(found) == MAX_BRANCHES or not self.spend(cost):
                    return found or firsts
                if (joined := both(first, second)) is not None:
                    found.append(joined)
        return found

    def _referred(self, reference: object) -> object:
        if not isinstance(reference, str) or reference[:2] not in ("#", "#/"):
            return None
        target = self._root
        for part in unquote(reference[:1000]).split("/")[1:]:
            if isinstance(target, list):
                target = {str(index): item for index, item in enumerate(entries(target))}
            if not isinstance(target, dict):
                return None
            target = target.get(part.replace("~1", "/").replace("~0", "~"))
        return target


def _weight(keywords: Keywords) -> int:
    return sum(len(value) for value in keywords.values() if isinstance(value, dict | list)) // 8


def _needs_of(outcome: object, schema: dict[str, Any]) -> Keywords:
    declared = schema.get("properties")
    added = {
        name: value
        for name, value in members(members(outcome).get("properties")).items()
        if not (isinstance(declared, dict) and name in declared)
    }
    return {"required": names(members(outcome).get("required")), "properties": added}


def _exclusive(options: list[Keywords]) -> list[Keywords]:
    """Keeps each branch clear of the properties that would select another."""
    options = options[:MAX_BRANCHES]
    selecting = names([name for option in options for name in option.get("required", [])])
    return [
        option | {"unwanted": [n for n in selecting if n not in option.get("properties", {})]}
        for option in options
    ]


def _types(keywords: Keywords) -> list[str]:
    if "type" in keywords:
        return list(keywords["type"])
    if "enum" in keywords:
        return list(dict.fromkeys(map(type_of, keywords["enum"])))
    hinted = [name for name, hints in _TYPE_HINTS.items() if any(h in keywords for h in hints)]
    return hinted[:1] or ["any"]


@dataclass(frozen=True, eq=False)
class Node:
    """One place in the arguments."""

    document: Document
    raw: object
    path: Path = ()
    required: bool = True
    """Whether the minimal argument set has it."""
    inherited_description: str = ""
    ancestors: tuple[int, ...] = ()

    @cached_property
    def _resolved(self) -> tuple[list[Keywords], set[int]]:
        followed: set[int] = set()
        return self.document.alternatives(self.raw, followed), followed

    @property
    def followed(self) -> set[int]:
        return self._resolved[1]

    @property
    def too_deep(self) -> bool:
        """A recursive schema is unrolled once, and past that has only what it must."""
        return len(self.path) >= MAX_DEPTH or any(
            self.ancestors.count(target) > 1 for target in self.followed
        )

    @cached_property
    def shapes(self) -> list["Shape"]:
        """What may stand here, the one that we would pick first."""
        found = []
        for keywords in self._resolved[0]:
            for name in _types(keywords):
                choices = [value for value in keywords.get("enum", []) if has_type(value, name)]
                # An enum that contradicts its type is a slip; the server wants the enum's values.
                if not choices and "enum" in keywords and len(_types(keywords)) == 1:
                    choices = keywords["enum"]
                if choices or "enum" not in keywords:
                    found.append(Shape(self, name, keywords, tuple(choices)))
        if not self.path:
            objects = [shape for shape in found if shape.type == "object" and not shape.choices]
            return objects or [Shape(self, "object", {}, ())]
        return sorted(found, key=self._preference)

    def _preference(self, shape: "Shape") -> tuple[bool, ...]:
        endless = self.too_deep and shape.type in ("object", "array")
        return endless, shape.type == "null", shape.type != "string", bool(shape.choices)


@dataclass(frozen=True, eq=False)
class Shape:
    """One alternative of a node, with a single type."""

    node: Node
    type: str
    keywords: Keywords
    choices: tuple[Any, ...]

    @property
    def description(self) -> str:
        own = self.keywords.get("description") or self.keywords.get("title")
        return str(own or self.node.inherited_description)

    @property
    def is_leaf(self) -> bool:
        if self.choices or len(self.node.path) >= MAX_DEPTH:
            return True
        return bool(self.node.path) and not self.keys

    @cached_property
    def keys(self) -> list[str | int]:
        """The children worth a visit: all properties, one key of a map, or the typed items."""
        get = self.keywords.get
        if self.type == "array":
            prefix = len(get("prefixItems", []))
            typed = members(get("items")) or members(get("contains"))
            count = min(prefix or int(bool(typed)), get("maxItems", prefix + 1))
            return list(range(int(count)))
        if self.type != "object":
            return []
        declared = [*dict.fromkeys([*get("properties", {}), *get("required", [])])]
        is_map = members(get("additionalProperties")) or get("patternProperties")
        return declared or ([self.map_key(0)] if is_map else [])

    @cached_property
    def needed(self) -> frozenset[str | int]:
        if self.type == "array":
            return frozenset(self.keys)
        if "properties" not in self.keywords and "required" not in self.keywords:
            return frozenset(self.keys if self.node.path else ())
        required = self.keywords.get("required", [])
        return frozenset([*required, *self.companions(required)])

    def companions(self, present: list[str]) -> list[str]:
        needs = self.keywords.get("dependentRequired", {})
        return [other for name in present for other in names(needs.get(name))]

    def map_key(self, index: int) -> str:
        rule = well_formed(self.keywords.get("propertyNames", {}))
        if allowed := names(rule.get("enum")):
            return allowed[index % len(allowed)]
        pattern = rule.get("pattern") or next(iter(self.keywords.get("patternProperties", {})), "")
        plain = f"{MAP_KEY}{index or ''}"
        if pattern and self.document.spend(PATTERN_STEPS):
            return sample_matching(pattern, len(plain), None, index) or plain
        return plain

    @property
    def document(self) -> Document:
        return self.node.document

    def child(self, key: str | int) -> Node:
        get, node = self.keywords.get, self.node
        if isinstance(key, int):
            prefix = get("prefixItems", [])
            raw = prefix[key] if key < len(prefix) else get("items", True)
            if key == 0 and "contains" in self.keywords:
                raw = {"allOf": [raw, get("contains")]}
        elif key in get("properties", {}):
            raw = get("properties", {})[key]
        else:
            raw = next(iter(get("patternProperties", {}).values()), get("additionalProperties"))
            raw = raw or True
        return Node(
            self.document,
            raw,
            (*node.path, key),
            node.required and self is node.shapes[0] and key in self.needed,
            self.description if node.path else "",
            (*node.ancestors, *node.followed),
        )

    def children(self) -> Iterator[Node]:
        for key in self.keys:
            if self.document.spend():
                yield self.child(key)


def root(schema: object) -> Node:
    return Node(Document(schema), schema)
