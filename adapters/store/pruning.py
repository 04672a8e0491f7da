"""Choosing the audits that may be deleted."""

from mcp_assay.adapters.store.database import Queries
from mcp_assay.adapters.store.decisions import SOURCE


async def prunable(db: Queries, keep: int, ended_before: float, server: str) -> list[str]:
    rows = await db.all(
        "SELECT id FROM (SELECT id, seq, ended,"
        f" row_number() OVER (PARTITION BY server, {SOURCE} ORDER BY seq DESC) AS place"
        " FROM runs WHERE parent IS NULL AND ended IS NOT NULL AND ? IN ('', server)) AS audit"
        " WHERE place > ? AND ended < ?"
        " AND NOT EXISTS (SELECT 1 FROM runs WHERE parent = audit.seq AND ended IS NULL)"
        " ORDER BY seq",
        *(server, keep, ended_before),
    )
    return [row["id"] for row in rows]
