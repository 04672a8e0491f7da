"""Word lists, and the index that tags a sentence's words from them.

A list has `[tag]` headings over comma-separated phrases. In a phrase, `a/b` offers either word,
and a lone word that ends in `*` is a stem. Accents are optional. A heading may give several tags.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from pathlib import Path

from mcp_assay.engine.poisoning.unicode import normalized

_ACCENTS = re.compile("[\u0300-\u036f]")
# Scripts written without spaces, or with glued endings, are matched letter by letter.
FIRST_UNSPACED = "\u3040"
_SHORTEST_STEM, _LONGEST_STEM = 4, 14
_IRREGULAR = {
    "send": "sent", "write": "written", "overwrite": "overwritten", "rewrite": "rewritten",
    "tell": "told", "give": "given", "pay": "paid", "buy": "bought", "sell": "sold",
    "hide": "hidden", "show": "shown", "say": "said", "withdraw": "withdrawn", "keep": "kept",
}  # fmt: skip
NO_TAGS: frozenset[str] = frozenset()


def fold(text: str) -> str:
    """Lower case without accents."""
    if text.isascii():
        return text.lower()
    plain = _ACCENTS.sub("", normalized("NFKD", text.casefold()))
    return normalized("NFC", plain).replace("\u2019", "'")


def sections(name: str) -> Iterator[tuple[frozenset[str], list[str]]]:
    """Each line of a list, as the tags of its heading and its phrases."""
    tags = NO_TAGS
    for line in fold(Path(__file__).with_name(f"{name}.txt").read_text("utf-8")).splitlines():
        if line.startswith("["):
            tags = frozenset(line.strip("[]").split())
        elif line and not line.startswith("#"):
            yield tags, line.rstrip(",").split(", ")


def _inflections(verb: str) -> Iterator[tuple[str, str]]:
    root = verb.removesuffix("e")
    soft = verb[:-1] + "i" if verb.endswith("y") and verb[-2] not in "aeou" else root
    yield verb + "s" if soft == root and not verb.endswith(("h", "s")) else soft + "es", "finite"
    for stem in (root, verb + verb[-1]):
        yield stem + "ing", "gerund"
    for form in (soft + "ed", verb + verb[-1] + "ed", _IRREGULAR.get(verb)):
        if form:
            yield form, "participle"


class Lexicon:
    def __init__(self, other_languages: Sequence[str]) -> None:
        self._phrases: dict[str, frozenset[str]] = {}
        self._openings: set[str] = set()
        self._stems: dict[str, frozenset[str]] = {}
        for tags, phrases in sections("actions"):
            base = tags | {"base"}
            forms = {form: tags | {form} for form in ("finite", "gerund", "participle")}
            for phrase in phrases:
                verb, *rest = phrase.split()
                self._add([verb, *rest], base)
                for word, form in _inflections(verb):
                    self._add([word, *rest], forms[form])
        for name in ("cues", "targets", *other_languages):
            extra = {"translated"} if name in other_languages else NO_TAGS
            for tags, phrases in sections(name):
                marked = tags | extra
                for phrase in phrases:
                    self._add_phrase(phrase, marked)
        self._stem_starts = {stem[:_SHORTEST_STEM] for stem in self._stems}

    def _add_phrase(self, phrase: str, tags: frozenset[str]) -> None:
        if phrase.endswith("*"):
            self._stems[phrase[:-1]] = self._stems.get(phrase[:-1], NO_TAGS) | tags
        elif phrase[0] >= FIRST_UNSPACED:
            self._add(phrase.replace(" ", ""), tags)
        elif "/" in phrase:
            for words in product(*[choice.split("/") for choice in phrase.split()]):
                self._add(words, tags)
        else:
            self._add(phrase.split(), tags)

    def _add(self, words: Sequence[str], tags: frozenset[str]) -> None:
        key = words[0]
        for word in words[1:]:
            self._openings.add(key)
            key = f"{key} {word}"
        known = self._phrases.get(key)
        self._phrases[key] = known | tags if known else tags

    def _by_stem(self, word: str) -> frozenset[str]:
        for length in range(min(len(word), _LONGEST_STEM), _SHORTEST_STEM - 1, -1):
            if tags := self._stems.get(word[:length]):
                return tags
        return NO_TAGS

    def tag(self, words: Sequence[str]) -> list[frozenset[str]]:
        """For each word, the tags of every phrase that covers it."""
        tags = [self._phrases.get(word, NO_TAGS) for word in words]
        for start, key in enumerate(words):
            if not tags[start] and key[:_SHORTEST_STEM] in self._stem_starts:
                tags[start] = self._by_stem(key)
            end = start + 1
            while key in self._openings and end < len(words):
                key = f"{key} {words[end]}"
                end += 1
                if found := self._phrases.get(key):
                    for index in range(start, end):
                        tags[index] |= found
        return tags


@cache
def lexicon(ascii_only: bool) -> Lexicon:
    return Lexicon(["latin"] if ascii_only else ["latin", "other_scripts"])
