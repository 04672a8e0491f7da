"""Finding the command behind `env`, `sh -c`, `cmd /c` and `wsl`. Nothing is run or expanded."""

import re
import shlex
from dataclasses import dataclass, field, replace

from mcp_assay.engine.core.errors import UsageError
from mcp_assay.engine.targets.words import program_name, split_command

_MAX_DEPTH = 8
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL | re.ASCII)
_SYSTEM_PROGRAM = re.compile(
    r"(?:/usr|/usr/local|/opt/homebrew)?/bin/\w+|[a-z]:[/\\]windows[/\\]system32[/\\][\w.]+",
    re.IGNORECASE,
)
_SHELL = re.compile(r"(?:ba|da|z|k|a)?sh")
_SHELL_FLAG = re.compile(r"-[lieuc]+|--login|--noprofile|--norc")
_TOKEN = re.compile(
    r"""[ \t]*+(?:(?P<end>&&|;|\r?\n|\Z)|(?P<stderr>2>>?[ \t]*+[\w/.~-]++)"""
    # Atomic, since before Python 3.11.5 a possessive group keeps part of a turn that failed.
    r"""|(?P<word>(?!\#)(?>(?:'[^']*+'|"(?:[^"\\`]|\\.)*+"|\\.|[^\s'"\\;&|<>()`])+)))""",
    re.DOTALL,
)
_QUOTED_OR_VARIABLE = re.compile(r"""('[^']*'|\\.)|("(?:[^"\\]|\\.)*")|\$([A-Za-z_]\w*)""")
_BEYOND_US = re.compile(r"\$(?![A-Za-z_]|\{[A-Za-z_][\w.:-]*(?::-[^{}$]*)?\})")
_PROFILE = re.compile(r"(?:.*/)?(?:nvm\.sh|\.(?:bash|zsh)rc|\.(?:bash_|z)?profile|\.zshenv)")
_ENV_FILE = re.compile(r".*\.env|(?:.*/)?\.env\.[\w.-]+")
_KEYWORDS = {"if", "for", "while", "until", "case", "eval", "source", ".", "cd", "export", "{", "!"}


@dataclass(frozen=True)
class Line:
    words: list[str]
    """A shell's `$NAME` is left in them as `${NAME}`."""
    env: dict[str, str] = field(default_factory=dict)
    folders: list[str] = field(default_factory=list)
    """Where it changes to, in order."""
    env_files: list[str] = field(default_factory=list)
    has_variables: bool = False

    @property
    def needs_a_shell(self) -> bool:
        """Whether `words` and `env` alone would start something else."""
        return bool(self.folders or self.env_files or self.has_variables)

    def around(self, inner: "Line") -> "Line":
        """`inner`, as started by this line."""
        return Line(
            inner.words,
            self.env | inner.env,
            self.folders + inner.folders,
            self.env_files + inner.env_files,
            self.has_variables or inner.has_variables,
        )


def without_cmd(command: list[str]) -> list[str]:
    if command and program_name(command[0]) == "cmd":
        rest = _behind_cmd(command)
        return split_command(rest[0]) if len(rest) == 1 else rest
    return command


def unwrap(command: list[str], *, own_files: bool = False) -> Line:
    """As far as it is one plain command. A script that does more stays behind its shell.

    With `own_files`, sourcing a profile, a virtual environment or a .env file counts as set-up.
    Without, it could hide code from the audit.
    """
    line = Line(command)
    for _ in range(_MAX_DEPTH):
        inner = _unwrap_once(line, own_files) if line.words else None
        if not inner or not inner.words or not inner.words[0].strip():
            break
        line = inner
    return line


def _unwrap_once(line: Line, own_files: bool) -> Line | None:
    first, *rest = line.words
    if assigned := _ASSIGNMENT.fullmatch(first):
        return replace(line, words=rest, env=line.env | {assigned[1]: assigned[2]})
    if first == "exec":
        return replace(line, words=rest)
    name = program_name(first)
    # A project's own ./env or ./sh is a program like any other.
    if re.search(r"[/\\]", first) and not _SYSTEM_PROGRAM.fullmatch(first):
        return None
    if name == "env":
        return _env(line, rest)
    if name == "wsl":
        while rest[:1] in (["-d"], ["--distribution"], ["-u"], ["--user"]):
            rest = rest[2:]
        rest = rest[1:] if rest[:1] in (["-e"], ["--exec"], ["--"]) else rest
        return replace(line, words=rest) if rest and not rest[0].startswith("-") else None
    if name == "cmd":
        return _script(line, _cmd_commands(_behind_cmd(line.words)), own_files=False)
    *options, script = rest or [""]
    takes_a_script = any(re.fullmatch(r"-\w*c\w*", option) for option in options)
    if _SHELL.fullmatch(name) and takes_a_script and all(map(_SHELL_FLAG.fullmatch, options)):
        variables = line.has_variables or "$" in re.sub(r"'[^']*'", "", script)
        return _script(replace(line, has_variables=variables), _sh_commands(script), own_files)
    return None


def _env(line: Line, rest: list[str]) -> Line | None:
    while rest and rest[0].startswith("-"):
        match rest:
            case ["-" | "--" | "-i" | "--ignore-environment", *rest]:
                pass
            case ["-u" | "--unset", _, *rest]:
                pass
            case ["-C" | "--chdir", folder, *rest]:
                line = replace(line, folders=[*line.folders, folder])
            case _:
                return None
    return replace(line, words=rest)


def _behind_cmd(command: list[str]) -> list[str]:
    rest = command[1:]
    while rest and rest[0].lower() in {"/c", "/d", "/s", "/q", "/k"}:
        rest = rest[1:]
    return rest


def _cmd_commands(words: list[str]) -> list[list[str]]:
    """In a Unix shell's spelling. Empty if it is more than a list of commands."""
    if len(words) == 1:
        parted = re.sub(r'("[^"]*")|&&', lambda match: match[1] or "\0", words[0])
        try:
            commands = [split_command(part) for part in parted.split("\0")]
        except UsageError:
            return []
    else:
        commands = [[]]
        for word in words:
            if word in ("|", "||", "&", "<", ">", ">>"):
                return []
            if word == "&&":
                commands.append([])
            else:
                commands[-1].append(word)
    spelled = {"set": "export", "call": "exec", "cd": "cd"}
    return [
        [spelled[first], *(words[2:] if words[1:2] in (["/d"], ["/D"]) else words[1:])]
        if (first := "".join(words[:1]).lower()) in spelled
        else words
        for words in commands
    ]


def _sh_commands(script: str) -> list[list[str]]:
    """Empty if it is more than a list of commands."""
    commands: list[list[str]] = [[]]
    script, at = script.replace("\\\n", ""), 0
    while at < len(script):
        if not (token := _TOKEN.match(script, at)):
            return []
        if word := token["word"]:
            if _BEYOND_US.search(re.sub(r"^'[^']*'$", "", word)):
                return []
            commands[-1] += shlex.split(_QUOTED_OR_VARIABLE.sub(_braced, word))
        elif token["end"]:
            commands.append([])
        at = token.end()
    return list(filter(None, commands))


def _braced(match: re.Match[str]) -> str:
    if match[2]:
        return re.sub(r"(?<!\\)\$([A-Za-z_]\w*)", r"${\1}", match[2])
    return match[1] or f"${{{match[3]}}}"


def _script(line: Line, commands: list[list[str]], own_files: bool) -> Line | None:
    """The last command, if all before it only set it up."""
    if not commands:
        return None
    *set_up, words = commands
    words = words[1:] if words[:1] == ["exec"] else words
    for command in set_up:
        named = command[1:] if command[:1] == ["export"] else command
        match command:
            case ["cd", folder]:
                line = replace(line, folders=[*line.folders, folder])
            case ["set", flag] if re.fullmatch(r"[-+][aeu]+", flag):
                pass
            case ["nvm" | "fnm", "use", *_] if own_files:
                pass
            case ["source" | ".", file] if own_files and _PROFILE.fullmatch(file):
                pass
            case ["source" | ".", file] if own_files and _ENV_FILE.fullmatch(file):
                line = replace(line, env_files=[*line.env_files, file])
            case ["source" | ".", file] if own_files and file.endswith("/bin/activate") and words:
                words = [_in_environment(file.removesuffix("activate"), words[0]), *words[1:]]
            case _ if named and all(map(_ASSIGNMENT.fullmatch, named)):
                line = replace(line, env=line.env | dict(word.split("=", 1) for word in named))
            case _:
                return None
    return None if _KEYWORDS.intersection(words[:1]) else replace(line, words=words)


def _in_environment(folder: str, program: str) -> str:
    comes_from_elsewhere = re.search(r"[/=]|^(?:node|np[mx]|uvx?|pipx|docker)$", program)
    return program if comes_from_elsewhere else folder + program
