"""The summary for a terminal: the verdict, each finding, then what was not covered."""

import json
import os
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TextIO

from mcp_assay.adapters.reports.plain import inert
from mcp_assay.adapters.reports.progress import is_terminal
from mcp_assay.engine.model import Finding, Report, Severity
from mcp_assay.engine.service.verdict import counted, verdict

MAX_FINDINGS = 30
MAX_ITEMS = 15
_STYLES: dict[Severity, str] = {
    "critical": "bold red",
    "high": "bold red",
    "medium": "bold yellow",
    "low": "bold cyan",
    "info": "bold",
}

Line = tuple[str, str]
"""Text and its style."""


def _finding(finding: Finding) -> Iterator[Line]:
    evidence = finding.evidence
    place = ".".join(inert(part, 80) for part in (finding.tool, finding.argument) if part)
    facts = [finding.confidence, finding.check, finding.owasp, finding.cwe, finding.id]
    if finding.status != "open":
        facts.append(finding.status.replace("_", " "))
    yield "", ""
    yield f"{finding.severity.upper()}  {inert(finding.title)}", _STYLES[finding.severity]
    yield f"  where  {place or 'the server'}  ({', '.join(filter(None, facts))})", ""
    steps = evidence.probe.steps if evidence.probe and not evidence.calls else []
    calls = [(call.tool, call.arguments) for call in evidence.calls[-3:]]
    for tool, arguments in calls or [(step.tool, step.arguments) for step in steps[-3:]]:
        yield f"  call   {inert(tool, 80)} {inert(json.dumps(arguments, ensure_ascii=False))}", ""
    yield f"  seen   {inert(evidence.summary, 500)}", ""
    for observed in evidence.observed[:2]:
        yield f"         | {inert(observed)}", "dim"
    yield f"  fix    {inert(finding.remediation, 700)}", ""


def _section(title: str, items: Sequence[str]) -> Iterator[Line]:
    if items:
        yield "", ""
        yield title, "bold"
    for item in items[:MAX_ITEMS]:
        yield f"  - {inert(item, 500)}", ""
    if len(items) > MAX_ITEMS:
        yield f"  and {len(items) - MAX_ITEMS} more, in the JSON report (-o FILE)", "dim"


def _footer(report: Report) -> Iterator[Line]:
    facts = [report.run_id, counted(report.calls, "call"), f"{report.seconds:.1f} s"]
    if execution := report.execution:
        facts.append(execution.regime + (", traced" if execution.traced else ", not traced"))
    held = Counter(cell.check for cell in report.coverage if cell.outcome == "held")
    yield "", ""
    if held:
        tried = ", ".join(f"{check} ({count})" for check, count in sorted(held.items()))
        yield f"Tried with nothing found, by tools: {tried}", "dim"
    if report.target.pinned_command:
        yield f"Audited: {inert(shlex.join(report.target.pinned_command), 400)}", "dim"
    yield ", ".join(facts), "dim"


def summary_lines(report: Report) -> Iterator[Line]:
    counts = Counter(finding.severity for finding in report.findings)
    name = inert(f"{report.target.server} {report.target.version}".strip())
    style = "bold" if report.status == "completed" else "bold yellow"
    yield (
        f"{verdict(report.status, counts, len(report.reached), len(report.tools))} [{name}]",
        _STYLES[report.findings[0].severity] if report.findings else style,
    )
    for finding in report.findings[:MAX_FINDINGS]:
        yield from _finding(finding)
    if (more := len(report.findings) - MAX_FINDINGS) > 0:
        yield f"\nand {more} more, in the JSON report (-o FILE)", "dim"
    yield from _section("Not reached", [f"{u.tool}: {u.reason}" for u in report.unreached])
    yield from _section("Why it is incomplete", report.gaps)
    yield from _section("Notes", report.notes)
    yield from _footer(report)


def print_summary(report: Report, stream: TextIO) -> None:
    lines = list(summary_lines(report))
    if is_terminal(stream) and not os.environ.get("NO_COLOR"):
        from rich.console import Console
        from rich.text import Text

        text = Text("\n").join(Text(line, style) for line, style in lines)
        Console(file=stream, soft_wrap=True).print(text)
        return
    try:
        print("\n".join(line for line, _ in lines), file=stream, flush=True)
    except BrokenPipeError:
        # A reader such as `head` has seen enough, which must not change the exit status.
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
