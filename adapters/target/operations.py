"""Listed items as operations, and operations as requests."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from mcp_assay.adapters.target import limits, uri_template
from mcp_assay.adapters.target.transport import Message
from mcp_assay.engine.ports.target import Operation

_NAMED_GAPS = 10
_PROBED_PARTS = 3


@dataclass(frozen=True)
class Listing:
    kind: Literal["tool", "resource", "template", "prompt"]
    capability: str
    method: str
    key: str
    identity: str
    prefix: str
    most: int = limits.LIST_ITEMS


TOOLS = Listing("tool", "tools", "tools/list", "tools", "name", "")
LISTINGS = (
    TOOLS,
    Listing(
        "resource", "resources", "resources/list", "resources", "uri", "resource:", limits.RESOURCES
    ),
    Listing(
        "template",
        "resources",
        "resources/templates/list",
        "resourceTemplates",
        "uriTemplate",
        "resource:",
    ),
    Listing("prompt", "prompts", "prompts/list", "prompts", "name", "prompt:"),
)


class _Unusable(Exception):
    """Completes "Tool 3 ..."."""


def _tool_schema(tool: Message) -> Message:
    schema = tool.get("inputSchema")
    if schema is None or schema is True:
        return {}
    if not isinstance(schema, dict):
        raise _Unusable("has an input schema that is not an object")
    if schema.get("properties") and not isinstance(schema["properties"], dict):
        raise _Unusable("has an input schema whose properties are not an object")
    # Some languages write an empty object as [] or null.
    return (
        {**schema, "properties": schema["properties"] or {}} if "properties" in schema else schema
    )


def _string_schema(arguments: list[Message]) -> Message:
    properties = {}
    for argument in arguments:
        description = argument.get("description")
        described = {"description": description} if isinstance(description, str) else {}
        properties[argument["name"]] = {"type": "string", **described}
    required = dict.fromkeys(argument["name"] for argument in arguments if argument.get("required"))
    return {"type": "object", "properties": properties, "required": list(required)}


def _prompt_arguments(prompt: Message) -> list[Message]:
    arguments = prompt.get("arguments") or []
    if not isinstance(arguments, list) or not all(
        isinstance(argument, dict) and isinstance(argument.get("name"), str)
        for argument in arguments
    ):
        raise _Unusable("has arguments that are not a list of named objects")
    return arguments


def _operation(listing: Listing, item: Any) -> Operation:
    identity = item.get(listing.identity) if isinstance(item, dict) else None
    if not identity or not isinstance(identity, str):
        raise _Unusable(f"has no {listing.identity}")
    if listing.kind == "tool":
        schema = _tool_schema(item)
    elif listing.kind == "template":
        variables = uri_template.variables(identity).items()
        schema = _string_schema([{"name": name, "required": need} for name, need in variables])
    else:
        schema = _string_schema(_prompt_arguments(item) if listing.kind == "prompt" else [])
    description = item["description"] if isinstance(item.get("description"), str) else ""
    return Operation(listing.prefix + identity, listing.kind, description, schema, item)


def _label(listing: Listing, position: int, item: Any) -> str:
    name = item.get("name") if isinstance(item, dict) else None
    is_plain = isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9_.-]{1,40}", name)
    return f"{listing.kind.capitalize()} {position}" + (f" ({name})" if is_plain else "")


def empty_schema_gaps(tools: list[Operation]) -> list[str]:
    """A schema generator that fails leaves only `$schema`, or nothing for any tool."""
    empty = [tool for tool in tools if not tool.schema.keys() - {"$schema"}]
    if not any(tool.schema for tool in empty) and not len(empty) == len(tools) > 1:
        return []
    return [
        f"{len(empty)} of {len(tools)} tools list an empty input schema, so their arguments are "
        "unknown. The server may need other releases of its dependencies."
    ]


def _as_template(uri: str) -> tuple[str, dict[str, str]]:
    """With a variable for each of the last parts between slashes, and their values."""
    scheme, slashes, rest = uri.partition("://")
    pieces = rest.split("/")
    parts = {}
    for index in range(max(0, len(pieces) - _PROBED_PARTS), len(pieces)):
        if pieces[index] and not set("{}") & set(uri):
            parts[f"part{index + 1}"], pieces[index] = pieces[index], f"{{+part{index + 1}}}"
    return scheme + slashes + "/".join(pieces), parts


def _with_parts(resources: list[Operation]) -> list[Operation]:
    """A server takes a URI apart whether or not it lists a template.

    The first resource of each shape gets its parts as optional arguments.
    """
    shapes, operations = set(), []
    for resource in resources:
        template, parts = _as_template(resource.name.partition(":")[2])
        if (shape := (template.partition(":")[0], *parts)) not in shapes:
            shapes.add(shape)
            properties = {name: {"type": "string", "default": part} for name, part in parts.items()}
            resource = replace(resource, schema={"type": "object", "properties": properties})
        operations.append(resource)
    return operations


def read_items(listing: Listing, items: list[Any]) -> tuple[list[Operation], list[str]]:
    """The usable items, and gaps for the rest."""
    found: dict[str, Operation] = {}
    gaps = []
    for position, item in enumerate(items, 1):
        try:
            operation = _operation(listing, item)
            if found.setdefault(operation.name, operation) != operation:
                raise _Unusable(f"has the {listing.identity} of an earlier one")
        except _Unusable as why:
            gaps.append(f"{_label(listing, position, item)} {why}, so it was not audited.")
    if len(gaps) > _NAMED_GAPS:
        gaps[_NAMED_GAPS:] = [f"{len(gaps) - _NAMED_GAPS} more {listing.kind}s were unusable."]
    operations = list(found.values())
    if listing.kind == "resource":
        operations = _with_parts(operations)
    return operations, gaps + (empty_schema_gaps(operations) if listing is TOOLS else [])


def request_for(operation: Operation, arguments: Message) -> tuple[str, Message]:
    if operation.kind == "tool":
        return "tools/call", {"name": operation.name, "arguments": arguments}
    name = operation.name.partition(":")[2]
    if operation.kind == "prompt":
        return "prompts/get", {"name": name, "arguments": arguments}
    if operation.kind == "resource" and arguments:
        template, parts = _as_template(name)
        name, arguments = template, parts | arguments
    elif operation.kind == "resource":
        return "resources/read", {"uri": name}
    uri = uri_template.expand(name, arguments)
    return "resources/read", {"uri": uri}
