"""The sinks that an argument's value was seen to flow to."""

import re
from dataclasses import dataclass, field

from mcp_assay.engine.core.effects import Effect, program_of
from mcp_assay.engine.runtime.fixtures import SITE_HOST, Fixtures

SHELLS = frozenset({"sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "pwsh", "powershell"})
INTERPRETERS = re.compile(r"python[\d.]*|node|deno|bun|ruby|perl|php|osascript|Rscript")
_FILE_KINDS = ("lookup", "read", "list", "write", "delete")


def shell_script(effect: Effect) -> str:
    """The string that `sh -c` was given, or ""."""
    if effect.kind == "exec" and program_of(effect) in SHELLS:
        for index, word in enumerate(effect.argv[1:-1], 1):
            if re.fullmatch(r"-[a-z]*c[a-z]*|-Command", word):
                return next((text for text in effect.argv[index + 1 :] if text != "--"), "")
    return ""


def open_quote(script: str) -> str:
    """The quote that is still open at the end of a piece of shell script, or ""."""
    quote, escaped = "", False
    for char in script:
        if escaped:
            escaped = False
        elif char == "\\" and quote != "'":
            escaped = True
        elif char in "'\"" and quote in ("", char):
            quote = "" if quote else char
    return quote


@dataclass
class Sinks:
    before: str | None = None
    """In a path: what precedes the value, with placeholders."""
    afters: list[str] = field(default_factory=list)
    """In a path: what followed the value in paths that were not found."""
    writes: bool = False
    shell: str = ""
    """In a shell string: what precedes the value, after a leading `^`."""
    programs: set[str] = field(default_factory=set)
    """The programs in whose arguments it came."""
    as_program: bool = False
    in_source: bool = False
    """Whether the call started an interpreter, whose source we may not be able to see."""
    network: bool = False
    echoed: bool = False
    in_url: set[str] = field(default_factory=set)
    """In the URL of a web request: its "host", "start of path", "path" or "query"."""
    fetched: bool = False
    """Whether it was in the address of a page that we had named."""
    inside: set[str] = field(default_factory=set)
    """Those that make no system call, as `SinkHit` names them. The target could make them up."""
    routes: list[list[str]] = field(default_factory=list)
    """As a name: the names that may lead to a secret."""

    @property
    def in_path(self) -> bool:
        return self.before is not None

    @property
    def local(self) -> bool:
        return self.in_path or self.in_command

    @property
    def anywhere(self) -> bool:
        return self.local or self.network

    @property
    def in_command(self) -> bool:
        return bool(self.shell or self.programs or self.as_program)

    def signature(self) -> tuple[object, ...]:
        quoting = self.shell and "^" + open_quote(self.shell)
        places = sorted(self.programs | self.in_url)
        return self.before, self.writes, quoting, *places, self.network

    def add(self, needle: str, effects: list[Effect], world: Fixtures) -> None:
        for effect in effects:
            if effect.kind == "exec":
                self._add_exec(needle, effect)
            elif effect.kind not in _FILE_KINDS:
                seen = effect.subject + effect.asked
                self.network |= needle in seen or needle.encode() in effect.payload
                if effect.kind == "http":
                    self._add_url(needle, effect)
            elif needle in effect.subject:
                self._add_path(needle, effect, world)

    def _add_url(self, needle: str, effect: Effect) -> None:
        path, _, query = effect.asked.partition(" ")[2].lower().partition("?")
        if effect.subject == SITE_HOST:
            self.fetched |= needle in path
            return
        is_first = needle in path and "/" not in path.partition(needle)[0][1:]
        parts = {"host": effect.subject.lower(), "query": query}
        parts["start of path" if is_first else "path"] = path
        self.in_url |= {place for place, text in parts.items() if needle in text}

    def _add_exec(self, needle: str, effect: Effect) -> None:
        script = shell_script(effect)
        self.in_source |= bool(INTERPRETERS.fullmatch(program_of(effect)))
        if needle in script:
            self.shell = self.shell or "^" + script.partition(needle)[0][-2000:]
        elif needle in effect.subject:
            self.as_program = True
        elif any(needle in word for word in effect.argv[1:]):
            self.programs.add(program_of(effect))

    def _add_path(self, needle: str, effect: Effect, world: Fixtures) -> None:
        before, _, after = effect.subject.partition(needle)
        if before.endswith("bin/") and not effect.ok:
            self.as_program = True
            return
        if "/.git/" in before:
            # That is git looking up a revision, and nobody else can put a file or a link there.
            return
        general = world.general(before)
        if self.before is None:
            self.before = general
        if general != self.before:
            return
        self.writes |= effect.kind == "write"
        wanted = not effect.ok and effect.kind != "write" and needle not in after
        if wanted and after not in self.afters and len(self.afters) < 4:
            self.afters.append(after)
