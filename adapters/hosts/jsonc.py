"""JSON with comments and trailing commas: reading it, and editing it in place.

Comments are blanked to spaces, so the standard parser does the reading, at its speed, and each
offset in the blanked text is the same place in the file.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_COMMENT = re.compile(
    rf"{_STRING}|(//[^\r\n]*+|/\*.*?(?:\*/|\Z)|[\xa0\u2000-\u200b\u202f\u3000\ufeff])", re.DOTALL
)
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*+[]}}])", re.DOTALL)
_GAP = re.compile(r"[\s,:]*")
_COMMA = re.compile(r"\s*,")
_DECODER = json.JSONDecoder(strict=False)

Keys = Sequence[str]


def _blank(match: re.Match[str]) -> str:
    return re.sub(r"[^\r\n]", " ", match[0]) if match[1] else match[0]


def as_strict(text: str) -> str:
    return _TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, text))


def loads(text: str) -> Any:
    """Raises json.JSONDecodeError. A file with nothing in it is an empty object."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError:
        plain = as_strict(text)
        return _DECODER.decode(plain) if plain.strip() else {}


@dataclass(frozen=True)
class _Item:
    key: str
    key_start: int
    start: int
    end: int


class Document:
    """Each edit changes `text` and leaves every other character, comments included, as it was."""

    def __init__(self, text: str) -> None:
        line_end = re.search(r"\r\n|\n|\r", text)
        self._newline = line_end[0] if line_end else "\n"
        indent = re.search(r'[\r\n]([ \t]+)"', text)
        self._indent = indent[1] if indent else "  "
        self.text, self._plain = text, as_strict(text)
        if not self._plain.strip():
            gap = self._newline if text and text[-1] not in "\r\n" else ""
            self._splice(len(text), len(text), gap + "{}" + self._newline)

    def set(self, keys: Keys, value: Any) -> None:
        """Makes the objects on the way that are missing or null."""
        at = self._skip(0)
        for depth, key in enumerate(keys):
            item = self._member(at, key)
            below = _nested(keys[depth + 1 :], value)
            if item is None:
                return self._add(at, key, below)
            if depth == len(keys) - 1 or self._plain[item.start] != "{":
                return self._splice(item.start, item.end, self._dump(below, self._margin(item)))
            at = item.start
        return None

    def replace_head(self, keys: Keys, count: int, values: Sequence[Any]) -> None:
        """Replaces the first `count` items of an array, which may be none."""
        at = self._skip(0)
        for key in keys:
            at = next(item for item in reversed(self._items(at)) if item.key == key).start
        items = self._items(at)
        start = items[0].start if items else at + 1
        with_commas = _COMMENT.sub(_blank, self.text)
        for item in reversed(items[:count]):
            if comma := _COMMA.match(with_commas, item.end):
                space = self.text.startswith(" ", comma.end())
                self._splice(comma.end() - 1, comma.end() + space, "")
            self._splice(item.start, item.end, "")
        if values:
            written = ", ".join(map(json.dumps, values))
            self._splice(start, start, written + (", " if items[count:] else ""))

    def _skip(self, at: int) -> int:
        gap = _GAP.match(self._plain, at)
        return gap.end() if gap else at

    def _items(self, opening: int) -> list[_Item]:
        items, at = [], self._skip(opening + 1)
        while self._plain[at] not in "]}":
            key, start = "", at
            if self._plain[opening] == "{":
                key, key_end = _DECODER.raw_decode(self._plain, at)
                start = self._skip(key_end)
            end = _DECODER.raw_decode(self._plain, start)[1]
            items.append(_Item(key, at, start, end))
            at = self._skip(end)
        return items

    def _member(self, opening: int, key: str) -> _Item | None:
        """The last of that key, which is the one that a host reads."""
        return next((item for item in reversed(self._items(opening)) if item.key == key), None)

    def _line_start(self, at: int) -> int:
        return max(self.text.rfind("\n", 0, at), self.text.rfind("\r", 0, at)) + 1

    def _margin(self, item: _Item) -> str:
        line = self.text[self._line_start(item.key_start) : item.key_start]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _dump(self, value: Any, margin: str) -> str:
        # Escaped to ASCII, which every encoding can hold.
        indent = self._indent if isinstance(value, dict) else None
        return json.dumps(value, indent=indent).replace("\n", self._newline + margin)

    def _add(self, opening: int, key: str, value: Any) -> None:
        items = self._items(opening)
        closing = self._skip(items[-1].end if items else opening + 1)
        outer = self._margin(_Item("", opening, opening, closing))
        on_own_line = items and self._line_start(items[-1].key_start) > opening
        margin = self._margin(items[-1]) if on_own_line else outer + self._indent
        member = f"{self._newline}{margin}{json.dumps(key)}: {self._dump(value, margin)}"
        # After the last member's comments, so that they stay with it.
        at = len(self.text[:closing].rstrip())
        after = "" if self._line_start(closing) > at else self._newline + outer
        self._splice(at, at, member + after)
        if items and "," not in _COMMENT.sub(_blank, self.text[items[-1].end : at]):
            self._splice(items[-1].end, items[-1].end, ",")

    def _splice(self, start: int, end: int, text: str) -> None:
        is_strict = self._plain == self.text
        self.text = self.text[:start] + text + self.text[end:]
        self._plain = self.text if is_strict else as_strict(self.text)


def _nested(keys: Keys, value: Any) -> Any:
    return {keys[0]: _nested(keys[1:], value)} if keys else value
