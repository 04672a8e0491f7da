"""Picks a back end. It never falls back to the host."""

import sys

from mcp_assay.engine.errors import SandboxError
from mcp_assay.engine.ports.sandbox import Progress, Sandbox
from mcp_assay.engine.request import TargetRequest


async def _bubblewrap(request: TargetRequest, progress: Progress) -> Sandbox:
    if sys.platform != "linux":
        raise SandboxError("The bubblewrap sandbox needs Linux.", "Run mcp-assay on Linux.")
    from mcp_assay.adapters.sandbox.bubblewrap.backend import Bubblewrap
    from mcp_assay.adapters.sandbox.bubblewrap.diagnosis import doubts

    sandbox = Bubblewrap(network=request.network)
    if doubts():
        progress("Checking that the sandbox works on this machine")
        await sandbox.self_check()
    return sandbox


_BACK_ENDS = {"bubblewrap": _bubblewrap}


async def choose_sandbox(request: TargetRequest, progress: Progress) -> Sandbox:
    """The back end asked for or, for `auto`, the first that passes its self-check."""
    errors: list[SandboxError] = []
    for name, open_back_end in _BACK_ENDS.items():
        if request.sandbox in ("auto", name):
            try:
                return await open_back_end(request, progress)
            except SandboxError as error:
                errors.append(error)
    if not errors:
        raise SandboxError(f"There is no {request.sandbox} sandbox.", "Use --sandbox auto.")
    raise SandboxError(
        " ".join(["No sandbox is available.", *(error.cause for error in errors)]),
        " ".join(error.next_step for error in errors),
        stderr=errors[0].stderr,
    )
