"""Any text as Markdown that GitHub shows as that text.

A backslash does not stop a mention, an autolink or an issue reference. A code span does.
"""

import re
from itertools import groupby

from mcp_assay.adapters.reports.plain import inert

_PLAIN_WORD = re.compile(
    r"\(?(?!www\.|[a-f]{7})(?:[a-z]+(?:['-][a-z]+)*|\d{1,3}(?:[.,]\d{1,3})?%?)\)?[.,;:?]?",
    re.IGNORECASE | re.ASCII,
)
_TICKS = re.compile("`+")
# Parsers cap the length of a span's delimiter, so a longer run of backticks is spelled out.
_LONG_TICKS = re.compile("`{4,}")


def code(text: str, limit: int = 200) -> str:
    line = inert(text, limit).strip() or "(empty)"
    line = _LONG_TICKS.sub(lambda run: f"<{len(run[0])} backticks>", line)
    longest = max(map(len, _TICKS.findall(line)), default=0)
    ticks, pad = "`" * (longest + 1), " " * bool(longest)
    return f"{ticks}{pad}{line}{pad}{ticks}"


def prose(text: str, limit: int = 700) -> str:
    """Ordinary words stay as they are, and all else goes into code spans."""
    words = inert(text, limit).split()
    runs = groupby(words, key=lambda word: bool(_PLAIN_WORD.fullmatch(word)))
    return " ".join(" ".join(run) if plain else code(" ".join(run), limit) for plain, run in runs)


def listing(rows: list[tuple[str, str]]) -> str:
    """A code block. Each line starts with a label of ours, so that none can close it."""
    return "\n".join(["```text", *(f"{label:<6}{inert(text, 300)}" for label, text in rows), "```"])
