"""Audits a bundled flawed server through an MCP client, and prints the findings."""

import asyncio
import json
import shlex
import sys
import tempfile
import time
from pathlib import Path

from mcp_assay.evals.drive import AuditFailed, audit_by_mcp, call, serving
from mcp_assay.evals.twins.catalog import HERE, twin_named


async def demonstrate(scratch: Path) -> None:
    command = twin_named("python-words-shell").command(scratch)
    print("An MCP client starts `mcp-assay serve` and asks it to audit")
    print(f"  {shlex.join(command)}\n", flush=True)
    async with serving(scratch, HERE) as client:
        started = time.monotonic()
        run_id, findings = await audit_by_mcp(client, command)
        if not findings:
            raise AuditFailed("The audit found nothing in a server that has flaws.")
        print(f"{len(findings)} findings in {time.monotonic() - started:.1f} s\n")
        for finding in findings:
            print("{severity}, {confidence}: {check} in {tool}({argument})".format(**finding))
            print(f"  {finding['title']}")
        detail = await call(client, "get_finding", finding_id=findings[0]["id"], run_id=run_id)
    print(f"\nThe proof of the first: {detail['evidence']['summary']}")
    for step in detail["evidence"]["calls"][-1:]:
        print(f"  {step['tool']} {json.dumps(step['arguments'])}")
    for seen in detail["evidence"]["observed"]:
        print(f"  {seen}")
    print(f"\nThe fix: {detail['remediation']}")


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="mcp-assay-demo-") as scratch:
        try:
            asyncio.run(demonstrate(Path(scratch)))
        except AuditFailed as error:
            sys.exit(f"The demo failed: {error}")


if __name__ == "__main__":
    main()
