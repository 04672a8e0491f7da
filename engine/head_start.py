"""Starts the target before the checks are loaded, since each takes a few tenths of a second."""

import asyncio
import importlib

from mcp_assay.engine.model import AuditOptions, Plant, Probe, Unit
from mcp_assay.engine.ports.journal import Journal
from mcp_assay.engine.ports.target import Target
from mcp_assay.engine.session import Session
from mcp_assay.engine.subject import Subject


def _load() -> None:
    importlib.import_module("mcp_assay.engine.audit")
    for model in (Plant, Probe, Unit):
        model.model_rebuild()
    # The detector builds its tables on first use.
    importlib.import_module("mcp_assay.engine.poisoning.scan").scan_instructions("Read a file.", ())


async def audit_with_head_start(target: Target, options: AuditOptions, journal: Journal) -> None:
    first = Session(Subject(target, options))
    first.start_soon()
    try:
        await asyncio.to_thread(_load)
        from mcp_assay.engine.audit import audit_from

        await audit_from(first, journal)
    finally:
        await first.close()
