"""Keeping secrets out of whatever is stored, reported or shown to a model."""

import base64
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, quote_plus, unquote

from mcp_assay.engine.core.text import map_strings

if TYPE_CHECKING:
    from mcp_assay.engine.core.model import Step

MIN_LENGTH = 4
"""Shorter values hide nothing, and replacing them would wreck the text around them."""
_MIN_ENCODED = 6
_SWITCHES = {"true", "false", "null", "none", "yes", "no", "on", "off", "0", "1"}
MARK = r"\[redacted:([\w.-]{1,80})\]"
_Bytes = bytes  # Redactor.bytes hides the type inside the class.


def _mark(name: str) -> str:
    safe_name = re.sub(r"[^A-Za-z0-9_.-]", "_", name)[:80] or "secret"
    return f"[redacted:{safe_name}]"


def _base64_forms(raw: bytes) -> Iterator[str]:
    for offset in range(3):
        encoded = base64.b64encode(bytes(offset) + raw).decode()
        first = (offset * 8 + 5) // 6
        # The characters at both ends also depend on the bytes next to the value.
        yield encoded[first : (offset + len(raw)) * 8 // 6]
        yield encoded[first:]
        yield encoded[first:].rstrip("=")


def spellings(value: str) -> set[str]:
    """The whole value as it may stand in text: plain, escaped, in hex or in base64."""
    raw = value.encode(errors="replace")
    forms = {value, repr(value)[1:-1]}
    for _ in range(2):  # JSON text is often carried inside a JSON string.
        forms |= {json.dumps(f, ensure_ascii=a)[1:-1] for f in forms for a in (True, False)}
    escaped = json.dumps(value)[1:-1]
    forms.add(escaped.replace("/", "\\/"))
    forms.add(re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", escaped))
    for url in (quote(raw), quote(raw, safe=""), quote(raw, safe="!*'()"), quote_plus(raw)):
        forms |= {url, re.sub("%[0-9A-F]{2}", lambda match: match[0].lower(), url)}
    if len(raw) >= _MIN_ENCODED:
        forms |= {raw.hex(), raw.hex().upper()}
        for form in _base64_forms(raw):
            forms |= {form, form.replace("+", "-").replace("/", "_"), quote(form, safe="")}
    return forms


def _could_be_part_of_a_word(value: str) -> bool:
    return value.isalnum() and (len(value) < 8 or (value.isalpha() and len(value) < 12))


class Redactor:
    """Replaces known values, plain or encoded, by `[redacted:NAME]`. False if it knows none."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._marks: dict[str, str] = {}
        self._patterns: dict[str, str] = {}
        for name, padded in secrets.items():
            value = padded.strip()
            if len(value) < MIN_LENGTH or value.lower() in _SWITCHES:
                continue
            for form in spellings(value):
                self._marks.setdefault(form, _mark(name))
                self._patterns[form] = re.escape(form)
            if _could_be_part_of_a_word(value):
                before = r"(?:(?<![A-Za-z0-9_])|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2}))"
                self._patterns[value] = f"{before}{re.escape(value)}(?![A-Za-z0-9_])"
        self._longest_first = sorted(self._marks, key=len, reverse=True)

    def __bool__(self) -> bool:
        return bool(self._marks)

    def text(self, text: str) -> str:
        present = [self._patterns[form] for form in self._longest_first if form in text]
        if not present:
            return text
        # Marks match as themselves, so that redacting twice changes nothing.
        pattern = "|".join([*present, *map(re.escape, dict.fromkeys(self._marks.values()))])
        return re.sub(pattern, lambda match: self._marks.get(match[0], match[0]), text)

    def json(self, value: Any) -> Any:
        """A JSON value with its strings and keys redacted."""
        return map_strings(value, self.text) if self._marks else value

    def bytes(self, data: _Bytes) -> _Bytes:
        if not self._marks:
            return data
        return self.text(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


_SECRET_WORDS = {"auth", "authorization", "bearer", "cookie", "credential", "credentials", "creds"}
_SECRET_WORDS |= {"jwt", "key", "pass", "pat", "pw", "pwd", "secrets", "sig", "signature"}
_SECRET_ENDINGS: tuple[str, ...] = (
    "token",
    "secret",
    "password",
    "passwd",
    "passphrase",
    "apikey",
    "accesskey",
)
_SECRET_ENDINGS += ("secretkey", "privatekey", "authkey", "requirepass")
_ABOUT_A_SECRET = {"count", "dir", "enabled", "endpoint", "env", "field", "file", "format", "host"}
_ABOUT_A_SECRET |= {"id", "length", "limit", "method", "mode", "name", "path", "port", "prefix"}
_ABOUT_A_SECRET |= {"provider", "size", "sock", "stdin", "timeout", "ttl", "type", "uri", "url"}
_ABOUT_A_SECRET |= {"user", "username", "var"}
_NOT_A_SECRET = {"allow", "cache", "disable", "enable", "foreign", "max", "no", "partition"}
_NOT_A_SECRET |= {"primary", "public", "require", "skip", "sort", "use"}


def looks_secret(name: str) -> bool:
    """Whether a variable, flag, header or field of this name usually holds a secret."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z0-9])(?=[A-Z])", "_", name).lower())
    if not words or name == "PWD" or words[-1] in _ABOUT_A_SECRET:
        return False
    if words[0] in _NOT_A_SECRET and words[-1] not in ("password", "secret"):
        return False
    return any(word in _SECRET_WORDS or word.endswith(_SECRET_ENDINGS) for word in words)


# Each shape starts at the edge of a run of token characters, which keeps the scan linear.
_SHAPES = (
    r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nrt]))(?:"
    r"(?P<github_token>gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,})"
    r"|(?P<gitlab_token>glpat-[\w-]{20,})"
    r"|(?P<api_key>sk-(?=[\w-]{0,40}[0-9A-Z])[\w-]{20,}|[sr]k_(?:live|test)_\w{16,}"
    r"|AIza[\w-]{30,}|(?:hf|npm|ntn)_[A-Za-z0-9]{30,}|pypi-Ag[\w-]{40,})"
    r"|(?P<slack_token>(?:xox[abeprs]|xapp)-[0-9][\w-]{10,})"
    r"|(?P<aws_key>(?:AKIA|ASIA)[A-Z0-9]{16}\b)"
    r"|(?P<jwt>eyJ[\w-]{8,2000}+\.eyJ[\w-]{8,8000}+\.[\w-]*)"
    r")"
    r"|(?P<private_key>-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----"
    # Atomic, since before Python 3.11.5 a possessive group keeps part of a turn that failed.
    r"(?>(?:[\w+/=\s\\:,]++|-(?!-))*)(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?)"
    r"|\b[Bb]earer (?P<bearer_token>(?=[\w.~+/-]{0,40}[0-9])[\w.~+/-]{16,}=*)"
    r"|://[^\s/:@]{0,128}+:(?P<password>[^\s/?#\"]{1,256})@"
)
_NAMED_VALUE = (
    r"(?<![\w.-])(?P<name>[\w.-]{1,80}+)(?P<joint>=|\\?[\"']?: ?| +)"
    r"(?=\\?(?P<quote>[\"'])?(?:(?i:bearer|basic|token) )?"
    r"(?P<value>(?(quote)[^\"']{1,4096}|[^\s&;\"']{1,4096})))"
)

_Span = tuple[int, int, str]


def _shape_spans(text: str) -> Iterator[_Span]:
    for match in re.finditer(_SHAPES, text, re.ASCII):
        name = str(match.lastgroup)
        if not re.fullmatch(MARK, match[name]):
            yield *match.span(name), name


def _replace(text: str, spans: Sequence[_Span]) -> str:
    parts, position = [], 0
    for start, end, name in spans:
        parts += [text[position:start], _mark(name)]
        position = end
    return "".join(parts) + text[position:]


def redact_patterns(text: str) -> str:
    """Replaces what has the shape of a well-known token, a private key or a URL's password."""
    return _replace(text, list(_shape_spans(text)))


def _could_be_secret(value: str) -> bool:
    path = r"(?:~|\.\.?)[/\\]|[A-Za-z]:[/\\]|/[a-z._-]+(?:/[\w. -]*)*$|[\w./-]+\.(?:json|pem|key)$"
    other = rf"--|-\w$|\$\{{|\$[A-Z_]+$|@[\w.-]+/|[\w.-]+(?:@latest|(?:@|==)\d+\.\d)|{MARK}"
    return bool(value) and value.lower() not in _SWITCHES and not re.match(f"{path}|{other}", value)


def _named_spans(previous: str, word: str) -> Iterator[_Span]:
    if re.fullmatch(r"--?[\w.-]+", previous) and looks_secret(previous):
        yield 0, len(word), previous
    name, equals, _ = word.partition("=")
    if equals and re.fullmatch(r"[\w.-]+", name) and looks_secret(name):
        yield len(name) + 1, len(word), name
    # A word may hold a URL, a header, JSON, a connection string or a whole shell command.
    for match in re.finditer(_NAMED_VALUE, word):
        name, start, end = match["name"], *match.span("value")
        is_flag_or_pair = name.startswith("-") or not match["joint"].isspace()
        is_url_user = word.endswith("://", 0, match.start())
        if is_flag_or_pair and not is_url_user and looks_secret(name):
            yield start, end - word.endswith("\\", start, end), name


def _secret_spans(command: Sequence[str]) -> Iterator[tuple[str, list[_Span]]]:
    for previous, word in zip(["", *command], command, strict=False):
        named = [
            (start, end, name.lstrip("-"))
            for start, end, name in _named_spans(previous, word)
            if _could_be_secret(word[start:end])
            and not (word[start - 1 : start] == "=" and word.startswith("=", start))
        ]
        spans: list[_Span] = []
        for span in sorted([*named, *_shape_spans(word)], key=lambda s: (s[0], -s[1])):
            if not spans or span[0] >= spans[-1][1]:
                spans.append(span)
        yield word, spans


def command_secrets(command: Sequence[str]) -> dict[str, str]:
    """The secrets in a command line, each under the name of its flag, variable or shape."""
    found: dict[str, str] = {}
    for word, spans in _secret_spans(command):
        for start, end, name in spans:
            written = word[start:end]
            bare = re.sub("^(?i:bearer|basic|token) ", "", written)
            for value in (bare, unquote(bare)):
                if value not in found.values():
                    found[f"{name}_{len(found) + 1}" if name in found else name] = value
    return found


def redact_command(command: Sequence[str]) -> list[str]:
    return [_replace(word, spans) for word, spans in _secret_spans(command)]


def random_runs(text: str) -> list[str]:
    """Where letters, digits and case change as often as in a generated key, not as in words."""
    return [
        run
        for run in re.findall(r"[A-Za-z0-9_+=-]{20,}", text)
        if any(map(str.isdigit, run))
        and len(re.findall(r"(?=[A-Za-z]\d|\d[A-Za-z]|[a-z][A-Z])", run)) >= len(run) / 4.5
    ]


def unnamed_url_secrets(url: str) -> dict[str, str]:
    """A key that is the user's name, a part of the path, or a parameter of any name."""
    parts = re.match(r"\w+://(?:([^/?#:@]*)(:[^/?#]*)?@)?[^/?#]*(.*)", url, re.DOTALL)
    if not parts:
        return {}
    user, password, rest = parts.groups("")
    keys = random_runs(re.sub(r"[?&][^=&]*=", " ", rest))
    keys += random_runs(user) if password[1:] else [user, unquote(user)]
    return {f"url.{number}": key for number, key in enumerate(keys, 1)}


def setup_secrets(steps: Sequence["Step"]) -> dict[str, str]:
    """The secrets in calls, known by their field's name or their shape."""
    words: list[str] = []
    pending: list[tuple[str, Any]] = [("", step.arguments) for step in steps]
    while pending:
        name, value = pending.pop()
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += ((name, item) for item in value)
        elif isinstance(value, str) and "{{" not in value:
            # Among a tool's arguments, a bare `key` is nearly always a record's.
            words.append(f"{name}={value}" if looks_secret(name) and name != "key" else value)
    return {f"setup.{name}": value for name, value in command_secrets(words).items()}
