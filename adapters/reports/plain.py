"""A target's text in a terminal or a CI log."""

from mcp_assay.engine.text import one_line, visible

STDERR_LINES = 15


def inert(text: str, limit: int = 200) -> str:
    """One line with no escape sequence, and nothing that a CI runner would take as a command."""
    line = one_line(text, limit).replace("##[", "## [").replace("##vso[", "## vso[")
    return line.replace("::", ": :", 1) if line.lstrip().startswith("::") else line


def failure_text(error: str, stderr: str) -> str:
    lines = [inert(line, 2000) for line in visible(error).split("\n")]
    if tail := stderr.strip().splitlines()[-STDERR_LINES:]:
        lines += ["The end of the target's stderr:", *(f"  | {inert(line, 300)}" for line in tail)]
    return "\n".join(lines)
