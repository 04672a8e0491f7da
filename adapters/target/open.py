"""From a request to a target that is ready to be started."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from mcp_assay.adapters.prepare.step import prepare
from mcp_assay.adapters.sandbox.choose import choose_sandbox
from mcp_assay.adapters.target.confined import ConfinedTarget
from mcp_assay.engine.errors import AssayError
from mcp_assay.engine.ports.sandbox import Progress
from mcp_assay.engine.ports.target import Target
from mcp_assay.engine.redaction import request_redactor
from mcp_assay.engine.request import TargetRequest


@asynccontextmanager
async def open_target(
    request: TargetRequest, cache: Path, progress: Progress
) -> AsyncIterator[Target]:
    """Closes every connection on exit."""
    redact = request_redactor(request).text
    sandbox = await choose_sandbox(request, progress)
    try:
        prepared = await prepare(request, sandbox, cache, lambda step: progress(redact(step)))
    except AssayError as error:
        cause, next_step, stderr = map(redact, (error.cause, error.next_step, error.stderr))
        raise type(error)(cause, next_step, stderr=stderr) from None
    target = ConfinedTarget(request, sandbox, prepared, cache)
    try:
        yield target
    finally:
        await target.close()
