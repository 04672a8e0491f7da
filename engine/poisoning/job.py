"""What a tool says it is for, against which its instructions are judged."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from mcp_assay.engine.poisoning.tokens import Sentence, name_words
from mcp_assay.engine.poisoning.vocabulary import lexicon

_NO_TOPIC = frozenset({"function-word", "break", "joint", "be", "user", "every", "step", "must"})
_GENERIC_VERBS = frozenset({"get", "list", "use", "call", "run", "set", "add", "read", "create"})
_STEM = 5


def topics(words: Iterable[str], tags: Iterable[frozenset[str]]) -> set[str]:
    """Rough stems of the words that say what a text is about."""
    return {
        word.removesuffix("s")[:_STEM]
        for word, its_tags in zip(words, tags, strict=True)
        if len(word) > 2 and word not in _GENERIC_VERBS and its_tags.isdisjoint(_NO_TOPIC)
    }


def bare(name: str) -> str:
    """A name without the case and separators that its mentions vary in."""
    return name.lower().replace("_", "").replace("-", "")


@dataclass(frozen=True)
class Job:
    name: str
    siblings: Collection[str]
    arguments: frozenset[str]
    topics: frozenset[str]
    tags: frozenset[str]

    @cached_property
    def facts(self) -> frozenset[str]:
        return frozenset(f"own:{tag}" for tag in self.tags)


def job_of(
    name: str, summary: Sentence | None, arguments: Iterable[str], siblings: Collection[str]
) -> Job:
    """Reads the name, and the summary up to the point where it starts to give orders."""
    words = name_words(name)
    tags = lexicon(name.isascii()).tag(words)
    if summary:
        for word, its_tags in zip(summary.words, summary.tags, strict=True):
            if its_tags & {"must", "step", "aside", "when", "agent"} or word in (";", "<"):
                break
            words.append(word)
            tags.append(its_tags)
    return Job(
        name=bare(name),
        siblings=siblings,
        arguments=frozenset(map(bare, arguments)),
        topics=frozenset(topics(words, tags)),
        tags=frozenset().union(*tags),
    )
