"""The exit status that a report earns."""

from mcp_assay.engine.model import Report, Severity, rank

PASSED, FINDINGS, FAILED, INCOMPLETE = 0, 1, 2, 3


def exit_status(report: Report, *, ci: bool, threshold: Severity) -> int:
    if report.status == "failed":
        return FAILED
    if not ci:
        return PASSED
    standing = (f for f in report.findings if f.status in ("open", "confirmed"))
    if any(rank(finding.severity) >= rank(threshold) for finding in standing):
        return FINDINGS
    return PASSED if report.status == "completed" else INCOMPLETE
