"""The command line. Each module of `commands` is one command, imported only when it is used."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from types import ModuleType

from mcp_assay.engine.errors import AssayError
from mcp_assay.server import commands

WRONG_CALL = 2
INTERRUPTED = 130


def _names() -> list[str]:
    modules = {os.path.splitext(entry)[0] for entry in os.listdir(commands.__path__[0])}
    return sorted(name for name in modules if name[:1].isalpha())


def _command(name: str) -> ModuleType:
    return importlib.import_module(f"{commands.__name__}.{name}")


def _overview() -> str:
    lines = [f"  {name:<10}{(_command(name).__doc__ or '').splitlines()[0]}" for name in _names()]
    head = "usage: mcp-assay COMMAND [options]\n\nAudit MCP servers in a sandbox.\n\n"
    return head + "\n".join(lines) + "\n\n`mcp-assay COMMAND --help` gives a command's options."


def _dispatch(words: list[str]) -> int:
    name, *rest = words or [""]
    if name in ("-h", "--help", "help"):
        print(_overview())
        return 0
    if name in ("-V", "--version"):
        name = "version"
    if name not in _names():
        problem = f"mcp-assay: there is no command {name!r}.\n\n" if name else ""
        print(problem + _overview(), file=sys.stderr)
        return WRONG_CALL
    command = _command(name)
    parser = argparse.ArgumentParser(
        prog=f"mcp-assay {name}", description=command.__doc__, allow_abbrev=False
    )
    if hasattr(command, "add_arguments"):
        command.add_arguments(parser)
    return int(command.main(parser.parse_args(rest)))


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except AssayError as error:
        from mcp_assay.adapters.reports.plain import failure_text

        print(f"mcp-assay: {failure_text(str(error), error.stderr)}", file=sys.stderr)
        return WRONG_CALL
    except KeyboardInterrupt:
        return INTERRUPTED
