"""The formats for people and for code scanning. Each is imported only when it is asked for."""

from typing import Literal

from mcp_assay.adapters.reports.dossier import Dossier

Format = Literal["markdown", "html", "sarif"]


def render(wanted: Format, dossier: Dossier) -> str:
    if wanted == "markdown":
        from mcp_assay.adapters.reports.markdown import markdown_report

        return markdown_report(dossier)
    if wanted == "html":
        from mcp_assay.adapters.reports.html import html_report

        return html_report(dossier)
    from mcp_assay.adapters.reports.sarif import sarif_report

    return sarif_report(dossier)
