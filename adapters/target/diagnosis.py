"""Telling a user why a target did not start, and what to try."""

import re
from collections.abc import Iterable

from mcp_assay.adapters.target import limits
from mcp_assay.engine.effects import Effect
from mcp_assay.engine.ports.sandbox import PLANTED_BIN
from mcp_assay.engine.redaction import Redactor, looks_secret, redact_patterns
from mcp_assay.engine.text import visible

_MOST_NAMES = 8
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,20}m")
_PROGRAM = re.compile(re.escape(PLANTED_BIN) + r"/(\w[\w.+-]{0,63})", re.ASCII)
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9]{0,30}(?:_[A-Z0-9]{1,30}){1,6}\b")
_ABSENT = re.compile(r"missing|required|not set|unset|must be|provide|please set|keyerror", re.I)
_ABOUT_VARIABLES = re.compile(r"env(?:ironment)?[ _]var|api[ _-]?key|token|credential", re.I)


def stderr_end(stderr: str, redactor: Redactor) -> str:
    most = limits.STDERR_CHARACTERS
    plain = _COLOUR.sub("", stderr).replace("\r\n", "\n")
    end = redact_patterns(redactor.text(plain)).strip()[-most:]
    return visible(end, most * 10)[-most:]


def missing_programs(effects: Iterable[Effect]) -> tuple[str, ...]:
    names = (
        match[1]
        for effect in effects
        if not effect.ok and effect.kind in ("lookup", "exec")
        if (match := _PROGRAM.fullmatch(effect.subject))
    )
    return tuple(dict.fromkeys(names))[:_MOST_NAMES]


def _variable_advice(stderr: str) -> str:
    complaints = "\n".join(line for line in stderr.splitlines() if _ABSENT.search(line))
    names = list(dict.fromkeys(_VARIABLE.findall(complaints)))
    is_lookup = _ABOUT_VARIABLES.search(complaints) or "KeyError" in complaints
    if not (is_lookup and names) and not any(map(looks_secret, names)):
        names = []
        if not _ABOUT_VARIABLES.search(complaints):
            return ""
    which = f" ({', '.join(names[:3])})" if names else ""
    return (
        f"It seems to want a variable{which}: name it in canary_env (--canary-env NAME) to start "
        "it on a made-up value, or set a plain one with --env-plain."
    )


def next_step(stderr: str, missing: tuple[str, ...], timed_out: bool) -> str:
    if advice := _variable_advice(stderr):
        return advice
    if timed_out:
        return "Check that it serves MCP on stdio, or raise --start-timeout if it is only slow."
    if missing:
        return f"It looked for {', '.join(missing)} in vain: install what it needs."
    if stderr:
        return "See the end of its output, and check its arguments."
    return "Check that the command starts an MCP server on stdio."
