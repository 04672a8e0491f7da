"""The ways of confirming that are one today."""

from collections.abc import Sequence
from typing import Any

from mcp_assay.engine.checks.check import Check
from mcp_assay.engine.core.errors import StartError
from mcp_assay.engine.core.events import UnitsFinished
from mcp_assay.engine.core.model import Unit
from mcp_assay.engine.pipeline.auth_probes import run_auth_probes
from mcp_assay.engine.pipeline.lanes import Scheduler
from mcp_assay.engine.ports.journal import Journal
from mcp_assay.engine.runtime.auth_results import AuthResults
from mcp_assay.engine.runtime.context import AuditContext
from mcp_assay.engine.runtime.session import Session
from mcp_assay.engine.runtime.trial import Observation
from mcp_assay.engine.verify.confirm import confirm
from mcp_assay.engine.verify.harness import Harness
from mcp_assay.engine.verify.verifier import Verifier


async def confirm_unprompted(
    subject: AuditContext, checks: Sequence[Check], sightings: list[Observation]
) -> tuple[list[Observation], list[Observation], int]:
    verdicts = await confirm(subject, checks, sightings)
    return verdicts.confirmed, verdicts.unconfirmed, verdicts.calls


async def find_admission(bench: Harness, unit: Unit) -> AuthResults | None:
    auth = await run_auth_probes(bench, unit)
    await bench.session.close()
    if auth and auth.admitted:
        try:
            await auth.confirm((await bench.session.connection()).door)
        except StartError:
            await auth.confirm(None)
        await bench.session.close()
    return auth


class Lanes(Scheduler):
    def __init__(
        self,
        first: Session,
        checks: Sequence[Check],
        observers: Any,
        journal: Journal,
        spares: Sequence[Session] = (),
    ) -> None:
        async def store(units: list[Unit], observations: list[Observation]) -> None:
            if observations:
                try:
                    await verifier.settle(observations, units, self.reserve.new_session)
                finally:
                    await verifier.close()
            units[-1].gaps += first.subject.take_faults()
            await journal.emit(UnitsFinished(units))

        verifier = Verifier(first.subject, checks)
        super().__init__(first, checks, observers, verifier, store, spares)
