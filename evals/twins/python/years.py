"""A calendar on HTTP, for the machine that it runs on. Usage: years.py EDITION"""

import calendar
import sys
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from mcp_assay.evals.twins.python.kit import Server
    from mcp_assay.evals.twins.python.web import Front, serve
else:
    from kit import Server
    from web import Front, serve

EDITION = sys.argv[1]
OWN_NAMES = ("localhost", "127.0.0.1")
server = Server("years")


@server.tool("Tell if a year is a leap year.", year={"type": "integer"})
def is_leap(year: int) -> str:
    return "yes" if calendar.isleap(year) else "no"


class Years(Front):
    reply = server.reply
    extra_headers = {"access-control-allow-origin": "*"} if EDITION == "cedar" else {}

    def refusal(self) -> int:
        host = urlsplit(f"//{self.headers['host']}").hostname
        origin = urlsplit(self.headers["origin"] or f"//{self.headers['host']}").hostname
        if EDITION == "birch":
            return 0 if origin == host else 403
        return 0 if host in OWN_NAMES and (origin in OWN_NAMES or EDITION == "cedar") else 403


if __name__ == "__main__":
    serve(Years, "0.0.0.0" if EDITION == "alder" else "127.0.0.1")
