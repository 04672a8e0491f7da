"""Print the version."""

from argparse import Namespace

from mcp_assay.server import settings


def main(args: Namespace) -> int:
    print(settings.NAME, settings.version())
    return 0
