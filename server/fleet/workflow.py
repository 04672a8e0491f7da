"""One workflow for each target. It only sees to it that some worker does the audit."""

from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

ACTIVITY = "audit"
ATTEMPTS = 5


@dataclass(frozen=True)
class Patience:
    """In seconds."""

    for_the_audit: float
    for_a_heartbeat: float


@workflow.defn(name="audit-target")
class AuditTarget:
    @workflow.run
    async def run(self, order: bytes, patience: Patience) -> bytes:
        result: bytes = await workflow.execute_activity(
            ACTIVITY,
            order,
            result_type=bytes,
            start_to_close_timeout=timedelta(seconds=patience.for_the_audit),
            heartbeat_timeout=timedelta(seconds=patience.for_a_heartbeat),
            retry_policy=RetryPolicy(maximum_attempts=ATTEMPTS),
        )
        return result
