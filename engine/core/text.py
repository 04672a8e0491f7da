"""Making a target's text fit to store and show."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

_NOT_PLAIN = re.compile(r"[^\n\t -~]")
_HIDDEN_CATEGORIES = {"Cc", "Cf", "Cn", "Co", "Cs", "Zl", "Zp"}
# Letters and marks that draw nothing: fillers and variation selectors.
_BLANK = re.compile("[\u034f\u115f\u1160\u2800\u3164\uffa0\ufe00-\ufe0e\U000e0100-\U000e01ef]")
MAX_DEPTH = 64


def _show(match: re.Match[str]) -> str:
    char = match.group()
    hidden = unicodedata.category(char) in _HIDDEN_CATEGORIES or _BLANK.match(char)
    return f"<U+{ord(char):04X}>" if hidden else char


def visible(text: str, limit: int = 2000) -> str:
    """Spells out control and invisible characters, and cuts the result at `limit`."""
    shown = _NOT_PLAIN.sub(_show, text[: limit + 1])
    return shown if len(shown) <= limit else shown[: limit - 1] + "…"


def one_line(text: str, limit: int = 200) -> str:
    return visible(text[: limit + 1].replace("\n", " ").replace("\t", " "), limit)


def map_strings(value: Any, change: Callable[[str], Any], depth: int = MAX_DEPTH) -> Any:
    """A copy of a JSON value with each string and key changed. What lies too deep is dropped."""
    if isinstance(value, str):
        return change(value)
    if not isinstance(value, dict | list):
        return value
    if depth == 0:
        return "…"
    if isinstance(value, list):
        return [map_strings(item, change, depth - 1) for item in value]
    return {str(change(key)): map_strings(item, change, depth - 1) for key, item in value.items()}


def strings_in(value: Any) -> Iterator[str]:
    """Each string and key of a JSON value, however deep."""
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            for key, inner in reversed(item.items()):
                pending += inner, key
        elif isinstance(item, list):
            pending.extend(reversed(item))
