"""Lines of text. Usage: lines.py EDITION"""

import re
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcp_assay.evals.twins.python.kit import Refusal, Server, string
else:
    from kit import Refusal, Server, string

server = Server("lines")


@server.tool("Find a pattern in a text.", pattern=string("What to find"), text=string("The text"))
def find(pattern: str, text: str) -> str:
    found = re.search(pattern, text) if sys.argv[1] == "alder" else pattern in text
    return "Found." if found else "Absent."


@server.tool("Add up the numbers from one to a count.", count={"type": "integer"})
def add_up(count: int) -> str:
    if sys.argv[1] != "birch" and count > 10_000:
        raise Refusal("At most 10000")
    return str(sum(number for number in range(count + 1)))


if __name__ == "__main__":
    server.run()
