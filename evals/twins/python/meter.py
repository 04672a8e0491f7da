"""A meter and its readings. Usage: meter.py EDITION"""

import os
import sys
import traceback
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcp_assay.evals.twins.python.kit import Refusal, Server, string
else:
    from kit import Refusal, Server, string

edition = sys.argv[-1]
server = Server("meter", validate=edition != "fir")


@server.tool("Show the meter's status.")
def get_status() -> str:
    if edition == "elm":
        print("status was asked for", flush=True)
    return f"Running, with settings {dict(os.environ) if edition == 'alder' else {}}."


@server.tool("Convert a reading.", reading=string("A number, such as '12'"))
def convert(reading: str) -> str:
    try:
        return f"{float(reading) * 3.6} MJ"
    except ValueError:
        if edition == "cedar":
            sys.exit("bad reading")
        raise Refusal(traceback.format_exc() if edition == "birch" else "Not a number") from None


@server.tool("Choose a tariff.", tariff=string("Which", enum=["day", "night"]))
def choose(tariff: str) -> str:
    return f"Now on {tariff}."


if __name__ == "__main__":
    server.run()
