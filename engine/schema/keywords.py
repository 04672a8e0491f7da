"""One schema's keywords: keeping those that are well formed, and joining two sets of them."""

import math
from typing import Any

Keywords = dict[str, Any]

TYPES = ("string", "integer", "number", "boolean", "object", "array", "null")
MAX_ENTRIES = 500
"""Properties, enum values or union branches that are read from one keyword."""
MAX_TEXT = 4000

_TYPE_SPELLINGS = {name: name for name in TYPES} | {
    "str": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "dict": "object",
    "list": "array",
}
_LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_AS_WRITTEN = ("default", "items", "contains", "additionalProperties", "uniqueItems")
_TEXTS = ("title", "description", "format", "pattern", "contentEncoding")


def type_of(value: object) -> str:
    match value:
        case bool():
            return "boolean"
        case int():
            return "integer"
        case float():
            return "integer" if value.is_integer() else "number"
        case str():
            return "string"
        case dict():
            return "object"
        case list():
            return "array"
    return "null"


def has_type(value: object, name: str) -> bool:
    actual = type_of(value)
    return name in (actual, "any") or (actual, name) == ("integer", "number")


def identity(value: object) -> tuple[str, object]:
    """A key that tells 1 from true, and never descends into a value of unknown depth."""
    return type_of(value), id(value) if isinstance(value, dict | list) else value


def entries(value: object) -> list[Any]:
    return value[:MAX_ENTRIES] if isinstance(value, list) else []


def members(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {}
    return dict(pair for _, pair in zip(range(MAX_ENTRIES), value.items(), strict=False))


def names(value: object) -> list[str]:
    return [name for name in entries(value) if isinstance(name, str)]


def _is_number(value: Any) -> bool:
    return has_type(value, "number") and abs(value) < 1e300 and math.isfinite(value)


def well_formed(raw: dict[str, Any]) -> Keywords:
    """The keywords that we use, each in one spelling. `type` becomes a list."""
    kept = {key: raw[key] for key in _AS_WRITTEN if key in raw}
    kept |= {key: raw[key][:MAX_TEXT] for key in _TEXTS if isinstance(raw.get(key), str)}
    kept |= {key: raw[key] for key in (*_LOWER, *_UPPER, "multipleOf") if _is_number(raw.get(key))}
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if raw.get(flag) is True and bound in kept:
            kept[flag] = kept[bound]
    spelled = [name.lower() for name in names(raw.get("type")) or names([raw.get("type")])]
    if types := [_TYPE_SPELLINGS[name] for name in spelled if name in _TYPE_SPELLINGS]:
        kept["type"] = list(dict.fromkeys(types))
    if choices := [raw["const"]] if "const" in raw else entries(raw.get("enum")):
        kept["enum"] = choices
    if examples := entries(raw.get("examples")) + ([raw["example"]] if "example" in raw else []):
        kept["examples"] = examples
    if prefix := entries(raw.get("prefixItems")):
        kept["prefixItems"] = prefix
    elif isinstance(raw.get("items"), list):
        kept["prefixItems"] = entries(raw["items"])
        kept["items"] = raw.get("additionalItems", True)
    for key in ("properties", "patternProperties", "propertyNames"):
        if found := members(raw.get(key)):
            kept[key] = found
    if needs := members(raw.get("dependentRequired") or raw.get("dependencies")):
        kept["dependentRequired"] = needs
    # Draft 3 marks a property as required on the property itself, and people still do.
    required = names(raw.get("required")) + [
        name
        for name, schema in kept.get("properties", {}).items()
        if isinstance(schema, dict) and schema.get("required") is True
    ]
    if required:
        kept["required"] = list(dict.fromkeys(required))
    if unwanted := names(members(raw.get("not")).get("required")):
        kept["unwanted"] = unwanted
    return kept


def both(first: Keywords, second: Keywords) -> Keywords | None:
    """What satisfies both, or None where nothing does. `first` has the say on annotations."""
    joined = second | first
    for key in first.keys() & second.keys():
        one, other = first[key], second[key]
        if key in _LOWER:
            joined[key] = max(one, other)
        elif key in _UPPER:
            joined[key] = min(one, other)
        elif key in ("required", "unwanted"):
            joined[key] = list(dict.fromkeys(one + other))[:MAX_ENTRIES]
        elif key == "items":
            joined[key] = {"allOf": [one, other]}
        elif key == "properties":
            shared = {name: {"allOf": [one[name], other[name]]} for name in one if name in other}
            joined[key] = members(one | other | shared)
        elif key == "enum":
            allowed = set(map(identity, other))
            joined[key] = [value for value in one if identity(value) in allowed]
        elif key == "type":
            joined[key] = [name for name in one if name in other]
            if not joined[key] and all({"integer", "number"} & {*side} for side in (one, other)):
                joined[key] = ["integer"]
    return None if [] in (joined.get("type"), joined.get("enum")) else joined
