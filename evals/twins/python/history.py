"""Looks through a git repository. Usage: history.py EDITION REPOSITORY"""

import subprocess
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcp_assay.evals.twins.python.kit import Refusal, Server, string
else:
    from kit import Refusal, Server, string

server = Server("history")


def is_alder() -> bool:
    return sys.argv[1] == "alder"


def run(*argv: str) -> str:
    done = subprocess.run(
        argv, cwd=sys.argv[2], stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=10
    )
    if done.returncode > 1:
        raise Refusal(f"{argv[0]} failed")
    return done.stdout[:100_000] or "Nothing found."


@server.tool("Show the latest commits.", revision=string("A branch, a tag or a commit"))
def recent_commits(revision: str) -> str:
    if not is_alder() and revision.startswith("-"):
        raise Refusal("That is not a revision")
    return run("git", "-c", "safe.directory=*", "log", "--oneline", "-n5", revision, "--")


@server.tool("Name the files that hold a phrase.", phrase=string("What to look for"))
def find_phrase(phrase: str) -> str:
    operands = [phrase, "."] if is_alder() else ["--", phrase, "."]
    return run("grep", "-rlF", "--exclude-dir=.git", *operands)


if __name__ == "__main__":
    server.run()
