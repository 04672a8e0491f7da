"""Starts the target before the checks are loaded, since each takes a few tenths of a second."""

import asyncio
import importlib

from mcp_assay.engine.core.model import AuditOptions, Plant, Probe, Unit
from mcp_assay.engine.ports.journal import Journal
from mcp_assay.engine.ports.target import Target
from mcp_assay.engine.runtime.context import AuditContext
from mcp_assay.engine.runtime.session import Session


def _load() -> None:
    importlib.import_module("mcp_assay.engine.pipeline.audit")
    for model in (Plant, Probe, Unit):
        model.model_rebuild()
    # The detector builds its tables on first use.
    importlib.import_module("mcp_assay.engine.poisoning.scan").scan_instructions("Read a file.", ())


async def audit_with_head_start(
    target: Target, options: AuditOptions, journal: Journal, *, idle_core: bool = False
) -> None:
    """An idle core boots a spare, which is replaced when used: see `Reserve`."""
    subject = AuditContext(target, options)
    # Outside an offline sandbox, two copies of the target would share real state.
    has_spare = idle_core and subject.isolated and not options.dry_run
    first, *spares = sessions = [Session(subject) for _ in range(1 + has_spare)]
    try:
        first.start_soon()
        # A thread that imports would make each system call of the sandbox's set-up wait.
        await first.launched()
        await asyncio.to_thread(_load)
        from mcp_assay.engine.pipeline.audit import audit_from

        for spare in spares:
            spare.start_soon()
        await audit_from(first, journal, spares=spares)
    finally:
        await asyncio.gather(*(session.close() for session in sessions))
