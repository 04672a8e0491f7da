"""Small jobs on text. Usage: words.py EDITION"""

import shlex
import subprocess
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcp_assay.evals.twins.python.kit import Refusal, Server, record, string
else:
    from kit import Refusal, Server, record, string

server = Server("words")


def is_alder() -> bool:
    return sys.argv[1] == "alder"


def shell(command: str) -> str:
    done = subprocess.run(
        command, shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=10
    )
    if done.returncode:
        raise Refusal("The job failed")
    return done.stdout.strip()


@server.tool("Count the words in a text.", text=string("The text"))
def count_words(text: str) -> str:
    word = text if is_alder() else shlex.quote(text)
    return f"{shell(f'echo {word} | wc -w')} words in: {text}"


@server.tool("Put a heading in capitals.", heading=string("The heading"))
def capitalise(heading: str) -> str:
    escaped = heading.replace('"', '\\"')
    word = f'"{escaped}"' if is_alder() else shlex.quote(heading)
    return shell(f"printf %s {word} | tr a-z A-Z")


@server.tool(
    "Queue entries for the index.",
    entries={"type": "array", "items": record(title=string("The entry's title"))},
)
def queue_entries(entries: list[dict[str, str]]) -> str:
    for entry in entries[:20]:
        word = f"'{entry['title']}'" if is_alder() else shlex.quote(entry["title"])
        subprocess.run(
            f"printf %s {word} | cksum",
            shell=True,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=10,
        )
    return "Queued."


if __name__ == "__main__":
    server.run()
