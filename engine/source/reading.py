"""What one file of Python, JavaScript or TypeScript mentions. Every pattern is bounded."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from mcp_assay.engine.ports.source import SourceFile

MAX_LINE = 500
"""A longer one is minified, and its number says nothing."""

_Q = "[\"'`]"
_WORD = rf"{_Q}([\w./:@-]{{1,60}}){_Q}"
_TOOL = rf"{_Q}([A-Za-z][\w.-]{{1,63}}){_Q}"
_NAME = r"([A-Za-z_$][\w$]{0,40})"
_ARGUMENT = (
    rf"(?<![\w$]){_NAME}(?:{_Q}[\])])?(?:\.(?:toL|l)ower(?:Case)?\(\)|\.(?:strip|trim)\(\))?"
)
_S = r"\s{0,80}"
_TOOLS = [
    re.compile(pattern)
    for pattern in (
        rf"[tT]ool\({_S}(?:\{{{_S})?(?:name ?[:=] ?)?{_TOOL}",
        rf"\bname{_Q}? ?[:=] ?{_TOOL},{_S}{_Q}?(?:description|title|inputSchema)\b"
        r"(?=(?:(?!\bname\W?[:=])[\s\S]){0,1500}?(?:[sS]chema|parameters))",
        rf"@[\w.]{{0,60}}\btool\b(?![^\n]{{0,20}}\bname ?=)[^\n]{{0,300}}"
        rf"\n{_S}(?:async )?def (\w{{2,64}})",
        r"\b(?:add_tool|tool\(\))\((\w{2,64})\)",
    )
]
_TYPE_TEST = re.compile(r"\btypeof[ (][\w$.?]{1,100}(?:\[[^\]\n]{1,60}\])?\)? ?[=!]==?")
_COMPARED = re.compile(rf"{_ARGUMENT} ?(?:[=!]==?|\.starts[wW]ith\() ?{_WORD}")
_AMONG = re.compile(rf"{_ARGUMENT} (?:not )?in [\[({{]([^\])}}]{{1,600}})")
_INCLUDES = re.compile(rf"\[([^\[\]]{{1,600}})\]\)?\.(?:includes|has)\([\w.]{{0,40}}?{_NAME}\)")
_BRANCH = re.compile(rf"\b(?:switch ?\(|match )[\w.]{{0,40}}?{_NAME}\)? ?[{{:]|\bcase {_WORD}")
_VARIABLE = re.compile(
    rf"(?:\benv(?:iron)?(?:\.get\(|\[|\.)|\bgetenv\(){_S}{_Q}?([A-Z][A-Z0-9_]{{2,60}})\b"
)
_FLAG = re.compile(
    rf"(?:add_argument|[oO]ption|argv\.(?:includes|indexOf)|args\.(?:includes|indexOf))\({_S}"
    rf"(?:{_Q}-\w(?:{_Q},{_S}{_Q}|, )|{_Q})(--[a-z][\w-]{{1,40}})"
)
_KEY = re.compile(
    rf"(?:[\w)\]]\[|\.get\(|\bgetattr\([\w.]{{1,60}}, ?)(?:\w{{1,20}}\.)?{_NAME}(?:[\]),])"
)
_SECRET_KEY = re.compile(
    rf"{_Q}([\w-]{{0,30}}(?i:token|secret|password|api[_-]?key|authorization|credentials)){_Q}"
    r"(?:\]? ?[:=,] )"
)
# A call counts only if what it is handed is more than one fixed string.
_VARIES = rf"""\((?!{_S}(?:\)|r?"[^"\n]{{0,500}}"{_S}[,)]|r?'[^'\n]{{0,500}}'{_S}[,)]))"""
_FREE = r"(?<![\w.$])(?<!def )(?<!function )(?<!async )"
_SQL = r"(?i:select|insert|update|delete|drop|create|alter|pragma|describe|show)\b"
_PYTHON_SINKS = {
    "command": r"\b(?:subprocess\.(?:run|call|check_call|check_output|Popen|getoutput)"
    rf"|os\.(?:system|popen)|create_subprocess_(?:shell|exec)){_VARIES}",
    "code": rf"{_FREE}(?:eval|exec){_VARIES}",
    "sql": rf"\.execute(?:script|many)?\({_S}(?:f{_Q}{{1,3}}{_S}{_SQL}|{_Q}{_SQL}[^\n]{{0,300}}"
    rf"{_Q}(?: [%+] |\.format\()|(?:sql|query|statement)\b)",
    "template": rf"(?:\bfrom_string|\brender_template_string|{_FREE}Template){_VARIES}",
    "regex": rf"\bre\.(?:compile|search|match|fullmatch|findall|finditer|sub)\({_S}[a-z_]{{2}}",
    "attribute": rf"{_FREE}getattr\([\w.]{{1,60}}, ?[a-z_]",
}
_NODE_SINKS = {
    "command": rf"(?:{_FREE}|\b(?:child_process|childProcess|cp)\.)"
    rf"(?:exec|execFile|spawn)(?:Sync|Async|Promise)?{_VARIES}",
    "code": rf"(?:{_FREE}eval|\bnew Function|\bvm\.(?:runIn\w{{1,12}}|Script)){_VARIES}",
    "sql": rf"\.(?:query|execute|exec|prepare|run|all|get)\({_S}(?:`{_S}{_SQL}[^`]{{0,900}}\$\{{"
    rf"|{_Q}{_SQL}[^\n]{{0,300}}{_Q} \+ |(?:sql|query|statement)\b)",
    "template": rf"\b(?:(?:ejs|pug|[hH]andlebars)\.(?:render|compile)|renderString){_VARIES}",
    "regex": rf"\bnew RegExp\({_S}[a-z_]",
}
_SINKS = {
    is_python: {sink: re.compile(pattern) for sink, pattern in patterns.items()}
    for is_python, patterns in ((True, _PYTHON_SINKS), (False, _NODE_SINKS))
}
_COMMENT = re.compile(r"^[ \t]{0,80}(?:#|//|/?\* ).*", re.M)


class SinkCall(NamedTuple):
    file: str
    line: int
    sink: str


@dataclass
class Reading:
    """Each part is worked out when it is first asked for."""

    file: SourceFile

    @cached_property
    def _code(self) -> str:
        return _COMMENT.sub("", self.file.text)

    @cached_property
    def tools(self) -> list[str]:
        return [name for pattern in _TOOLS for name in pattern.findall(self._code)]

    @cached_property
    def compared(self) -> list[tuple[str, str]]:
        """Each name with a literal that it is compared with."""
        code = _TYPE_TEST.sub("", self._own_code)
        lists = [*_AMONG.findall(code), *(pair[::-1] for pair in _INCLUDES.findall(code))]
        among = [(name, word) for name, items in lists for word in re.findall(_WORD, items)]
        return [*_COMPARED.findall(code), *among, *_cases(_BRANCH.findall(code))]

    @cached_property
    def settings(self) -> list[str]:
        """The variables and flags that it reads."""
        return [*_VARIABLE.findall(self._own_code), *_FLAG.findall(self._own_code)]

    @cached_property
    def used_as_keys(self) -> set[str]:
        """The variables that pick a member of something."""
        return set(_KEY.findall(self._own_code))

    @cached_property
    def secret_keys(self) -> list[str]:
        """The keys under which it seems to keep secrets."""
        return _SECRET_KEY.findall(self._own_code)

    @cached_property
    def sink_calls(self) -> list[SinkCall]:
        code, calls = self._own_code, []
        lines = code.split("\n")
        for sink, pattern in _SINKS[self.file.name.endswith(".py")].items():
            line, counted_to = 1, 0
            for match in pattern.finditer(code):
                line += code.count("\n", counted_to, match.start())
                counted_to = match.start()
                if len(lines[line - 1]) < MAX_LINE:
                    calls.append(SinkCall(self.file.name, line, sink))
        return calls

    @property
    def _own_code(self) -> str:
        return "" if self.file.is_mixed else self._code


def _cases(branches: Iterable[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    subject = ""
    for name, literal in branches:
        subject = name or subject
        if literal:
            yield subject, literal
