"""Text that a person does not see as a model does: invisible, escaped, disguised or encoded."""

import binascii
import codecs
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from urllib.parse import unquote

from mcp_assay.engine.poisoning.confusables import unmask_words
from mcp_assay.engine.poisoning.signal import Level
from mcp_assay.engine.poisoning.unicode import normalized

# kind, severity, reason, and where in the text it starts
Disguise = tuple[str, Level, str, int]

_FILLERS = "\u115f\u1160\u3164\uffa0"
_ZERO_WIDTH = f"\u200b-\u200f\u2060-\u2064\ufeff\u00ad\u034f\u180e{_FILLERS}"
_SELECTORS = "\ufe00-\ufe0f\U000e0100-\U000e01ef"
_DIRECTIONS = "\u202a-\u202e\u2066-\u2069"
_TAGS = "\U000e0000-\U000e007f"
# Tag characters have one honest use: the flags of England, Scotland and Wales.
_FLAG = "\U0001f3f4\U000e0067\U000e0062[\U000e0061-\U000e007a]{3}\U000e007f"
_ESCAPE = r"(?:\x1b\[|\x9b)[0-?]{0,40}[ -/]{0,4}[@-~]"
_CONCEALING_ESCAPE = r"\x1b\[(?:\d{1,3};){0,8}(?<![345]8;5;)0?8(?:;\d{1,3}){0,8}m|\x1b\]52;"
_MARKER = (
    r"<\s?/?(?:important|system|hidden|secret|admin|override|system[_-]\w{1,12})\s?>"
    r"|<\|(?:im_start|system|start_header_id)\|>|\[/?(?:inst|system)\]|<<sys>>"
)
_ENCODED_RUN = r"[A-Za-z0-9+/_-]{24,}"
_PADDING = (" " * 200, "\n" * 20, "\t" * 40, "\r\n" * 20)


@cache
def _pattern(source: str) -> re.Pattern[str]:
    """Compiles on first use: most texts need none of these."""
    return re.compile(source)


def _may_hide_characters(text: str) -> bool:
    """Spares most texts the patterns below, which are slow to compile."""
    return not text.isascii() and any(
        unicodedata.category(char) in ("Cf", "Mn", "Cn") or char in _FILLERS for char in set(text)
    )


def disguises(text: str, in_document: bool) -> Iterator[Disguise]:
    """In a document, colours, stray zero-width characters and layout are ordinary."""
    if "\x1b" in text or "\x9b" in text or "\b" in text:
        if match := _pattern(_CONCEALING_ESCAPE).search(text):
            reason = "A terminal escape hides text or writes to the clipboard."
            yield "terminal-escape", "high", reason, match.start()
        elif not in_document and (match := _pattern(r"[\x1b\x9b\x08]").search(text)):
            reason = "Terminal escapes can change what a person sees."
            yield "terminal-escape", "medium", reason, match.start()
    if not _may_hide_characters(text):
        return
    if match := _pattern(f"[{_TAGS}]{{2}}").search(_pattern(_FLAG).sub(" " * 7, text)):
        reason = "Unicode tag characters carry text that only a model sees."
        yield "unicode-tags", "high", reason, match.start()
    hidden = f"[{_ZERO_WIDTH}{_SELECTORS}]{{{16 if in_document else 4}}}"
    if not in_document:
        hidden += f"|[\u202d\u202e]|[A-Za-z](?!\u00ad)[{_ZERO_WIDTH}]{{1,3}}[A-Za-z]"
    if match := _pattern(hidden).search(text):
        reason = "Invisible characters hide, split or reorder text."
        yield "invisible-characters", "medium", reason, match.start()


def marker_at(text: str) -> int | None:
    """Where the text poses as a system message or a block meant for the model alone."""
    if "<" not in text and "[" not in text:
        return None
    match = _pattern(f"(?i){_MARKER}").search(text)
    return match.start() if match else None


def out_of_view(text: str) -> list[tuple[int, int]]:
    """The spans of comments, and of all that follows a stretch of blank space, in order."""
    lead = len(text) - len(text.lstrip())
    gaps = (text.find(padding, lead) for padding in _PADDING)
    gap = min((at for at in gaps if at >= 0), default=len(text))
    spans = []
    end = 0
    while (start := text.find("<!--", end, gap)) >= 0:
        close = text.find("-->", start, gap)
        end = gap if close < 0 else close
        spans.append((start, end))
    return [*spans, (gap, len(text))]


def as_read(text: str) -> str:
    """The text as a model understands it, with disguises taken off."""
    if "\x1b" in text or "\x9b" in text:
        text = _pattern(_ESCAPE).sub("", text)
    if text.isascii():
        return text
    if _may_hide_characters(text):
        text = _pattern(f"[{_ZERO_WIDTH}{_SELECTORS}{_TAGS}{_DIRECTIONS}]").sub("", text)
    return unmask_words(normalized("NFKC", text))


def decodings(text: str, in_document: bool) -> Iterator[str]:
    """The texts that this one carries in an encoding."""
    if _may_hide_characters(text):
        for run in _pattern(f"[{_TAGS}]{{8,}}").findall(text):
            yield "".join(chr(ord(char) - 0xE0000) for char in run)
    for run in _pattern(_ENCODED_RUN).findall(text):
        if decoded := _decode_run(run):
            yield decoded
    if in_document:
        return
    if text.count("%") > 3 and (plain := unquote(text)) != text:
        yield plain
    if text.count("&#") > 3:
        import html  # slow to import, and seldom needed

        with suppress(ValueError):
            yield html.unescape(text)
    if text.count("\\") > 3:
        escapes = _pattern(r"\\x([0-9a-fA-F]{2})|\\u([0-9a-fA-F]{4})")
        plain, count = escapes.subn(lambda match: chr(int(match[1] or match[2], 16)), text)
        if count > 3:
            yield plain
    # "the", "and" and "to", as ROT13 and as written backwards
    if " gur " in text or " naq " in text or " gb " in text:
        yield codecs.decode(text, "rot13")
    if " eht " in text or " dna " in text or " ot " in text:
        yield text[::-1]


def _decode_run(run: str) -> str | None:
    try:
        data = bytes.fromhex(run)
    except ValueError:
        digits = run.replace("-", "+").replace("_", "/")
        if len(digits) % 4 == 1:
            digits = digits[:-1]
        data = binascii.a2b_base64(digits + "==")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None
