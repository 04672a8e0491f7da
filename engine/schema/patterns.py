"""Builds a string that a regular expression matches, from its syntax tree. It is never run."""

import importlib
import re
import string
import warnings
from typing import Any

MAX_PATTERN = 1000
MAX_SAMPLE = 4096
_MAX_STEPS = 4000

# The standard library's parser has no public name and no type stubs.
_parser: Any = importlib.import_module("re._parser")
_ALPHABET = string.ascii_lowercase + "1234567890" + string.ascii_uppercase + "_-. "
_ALPHABET += string.punctuation
_CATEGORIES = {
    "DIGIT": string.digits,
    "SPACE": string.whitespace,
    "WORD": string.ascii_letters + string.digits + "_",
}
_JAVASCRIPT = (
    (re.compile(r"\(\?<(?=\w)"), "(?P<"),
    (re.compile(r"\\p\{N\w{0,20}\}"), r"\\d"),
    (re.compile(r"\\p\{Lu\}"), "A"),
    (re.compile(r"\\p\{[\w=]{1,40}\}"), "a"),
)


def _in_set(char: str, items: list[tuple[Any, Any]]) -> bool:
    negated = found = False
    for operator, argument in items:
        match operator.name:
            case "NEGATE":
                negated = True
            case "LITERAL":
                found |= ord(char) == argument
            case "RANGE":
                found |= argument[0] <= ord(char) <= argument[1]
            case "CATEGORY":
                inside = char in _CATEGORIES[argument.name.rpartition("_")[2]]
                found |= inside != ("_NOT_" in argument.name)
    return found != negated


class _Writer:
    def __init__(self, variant: int) -> None:
        self._variant = variant
        self._steps = _MAX_STEPS
        self._groups: dict[int, str] = {}
        self._sets: dict[int, list[str]] = {}
        self._wanted: list[str] = []
        self._avoided = ""
        self.spare = 0
        """Characters that repeats may add beyond their minimum."""

    def write(self, tree: Any) -> str:
        text = ""
        for operator, argument in tree:
            text += self._part(operator.name, argument)
            self._check(text)
        return text

    def _check(self, text: str) -> None:
        self._steps -= 1
        if self._steps < 0 or len(text) > MAX_SAMPLE:
            raise OverflowError

    def _part(self, operator: str, argument: Any) -> str:
        match operator:
            case "LITERAL":
                return chr(argument)
            case "NOT_LITERAL":
                return "b" if argument == ord("a") else "a"
            case "ANY":
                return self._pick(list(_ALPHABET))
            case "IN":
                return self._member(argument)
            case "BRANCH":
                return self.write(argument[1][self._variant % len(argument[1])])
            case "SUBPATTERN":
                self._groups[argument[0]] = self.write(argument[3])
                return self._groups[argument[0]]
            case "ATOMIC_GROUP":
                return self.write(argument)
            case "ASSERT" | "ASSERT_NOT" if argument[0] > 0:
                self._look_ahead(argument[1], wanted=operator == "ASSERT")
            case "GROUPREF":
                return self._groups.get(argument, "")
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                return self._repeat(*argument)
        return ""

    def _repeat(self, least: int, most: int, tree: Any) -> str:
        text, count = "", 0
        while count < least or (count < most and self.spare > 0):
            before = self.spare
            part = self.write(tree)
            if count >= least:
                self.spare = before - max(len(part), 1)
            text, count = text + part, count + 1
            self._check(text)
        return text

    def _member(self, items: list[tuple[Any, Any]]) -> str:
        if id(items) not in self._sets:
            self._steps -= len(items) * 10
            named = [chr(arg) for op, arg in items if op.name == "LITERAL"]
            named += [chr(arg[0]) for op, arg in items if op.name == "RANGE"]
            self._sets[id(items)] = [c for c in [*_ALPHABET, *named[:5]] if _in_set(c, items[:50])]
        return self._pick(self._sets[id(items)] or ["a"])

    def _look_ahead(self, tree: Any, wanted: bool) -> None:
        """Steers the next free characters, which meets the usual "has a digit" kind of rule."""
        pending, spare = self._wanted, self.spare
        self._wanted, self.spare = [], 0
        text = self.write(tree)
        self._wanted, self.spare = pending, spare
        if wanted:
            self._wanted += text
        else:
            self._avoided += text[:1]

    def _pick(self, allowed: list[str]) -> str:
        if self._wanted and self._wanted[0] in allowed:
            return self._wanted.pop(0)
        if self._avoided:
            allowed = [char for char in allowed if char not in self._avoided] or allowed
        return allowed[self._variant % len(allowed)]


def sample_matching(pattern: str, shortest: int, longest: int | None, variant: int) -> str | None:
    """None where the pattern is broken or too large. Lookarounds are a best effort."""
    if len(pattern) > MAX_PATTERN:
        return None
    for theirs, ours in _JAVASCRIPT:
        pattern = theirs.sub(ours, pattern)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = _parser.parse(pattern)
        writer = _Writer(variant)
        plain = writer.write(tree)
        if len(plain) >= max(shortest, 1):
            return plain
        writer.spare = max(shortest, 1) - len(plain)
        longer = writer.write(tree)
    except (re.error, OverflowError, RecursionError, ValueError):
        return None
    if not pattern.endswith("$"):
        longer = longer.ljust(min(shortest, MAX_SAMPLE), "a")
    return longer if longest is None or len(longer) <= longest else plain
