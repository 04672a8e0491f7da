"""The JSON report."""

import json

from mcp_assay.engine.model import Report


def json_report(report: Report) -> str:
    """In ASCII, so that invisible characters and lone surrogates show as escapes."""
    return json.dumps(report.model_dump(), indent=2) + "\n"
