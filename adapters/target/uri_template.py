"""RFC 6570 templates, filled so that a probe arrives as it was written."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

_EXPRESSION = re.compile(r"\{([+#./;?&]?)([^{}]*)\}")
_SEPARATORS = {".": ".", "/": "/", ";": ";", "?": "&", "&": "&"}
_QUERY = ("?", "&")


def _names(specification: str) -> list[str]:
    names = (part.partition(":")[0].strip().rstrip("*") for part in specification.split(","))
    return [name for name in names if name]


def variables(template: str) -> dict[str, bool]:
    """Each variable, and whether the URI needs it."""
    found: dict[str, bool] = {}
    for operator, specification in _EXPRESSION.findall(template):
        for name in _names(specification):
            found[name] = found.get(name, False) or operator not in _QUERY
    return found


def _written(value: Any, ends_it: str) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    breaking = f"[\\x00-\\x20\\x7f{ends_it}]"
    return re.sub(breaking, lambda match: quote(match[0]), text)


def expand(template: str, values: Mapping[str, Any]) -> str:
    """Escapes only spaces, controls and what would end the value. `/` and `%` stay as they are."""
    parts, position, in_query = [], 0, False
    for match in _EXPRESSION.finditer(template):
        literal, operator = template[position : match.start()], match[1]
        in_query = in_query or "?" in literal
        first = "" if operator == "+" else operator
        if operator in _QUERY:
            first = "&" if in_query else "?"
        ends_it = "#&" if in_query or operator in _QUERY else "#?"
        filled = [
            (f"{name}=" if operator in (";", *_QUERY) else "")
            + _written(values[name], "" if operator in ("+", "#") else ends_it)
            for name in _names(match[2])
            if values.get(name) is not None
        ]
        parts += [literal, first + _SEPARATORS.get(operator, ",").join(filled) if filled else ""]
        in_query = in_query or bool(filled and operator in _QUERY)
        position = match.end()
    return "".join(parts) + template[position:]
