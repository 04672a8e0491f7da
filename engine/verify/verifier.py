"""Turns the observations of an audit into the findings of its units, each flaw once."""

from collections.abc import Callable, Iterable, Sequence

from mcp_assay.engine.checks.check import Check
from mcp_assay.engine.core.model import Coverage, Outcome, Unit, rank
from mcp_assay.engine.core.text import one_line
from mcp_assay.engine.runtime.context import AuditContext
from mcp_assay.engine.runtime.session import Session
from mcp_assay.engine.runtime.trial import Observation
from mcp_assay.engine.taint.inside import InsideView
from mcp_assay.engine.verify.confirm import confirm
from mcp_assay.engine.verify.findings import distinct, finding_of, root_causes
from mcp_assay.engine.verify.locating import locate, may_be_located


class Verifier:
    def __init__(
        self, subject: AuditContext, checks: Sequence[Check], view: InsideView | None = None
    ) -> None:
        self._view = view
        self._subject = subject
        self._checks = checks
        self._session: Session | None = None
        self._settled: dict[tuple[str, ...], Observation] = {}

    def new(self, observations: Iterable[Observation]) -> list[Observation]:
        """Those that are not proven yet, or not as severely."""
        return distinct(
            each
            for each in observations
            if not (known := self._settled.get(each.key))
            or rank(each.severity) > rank(known.severity)
        )

    async def close(self) -> None:
        """Until then, one sandbox serves for the proofs of every batch."""
        if self._session:
            await self._session.close()

    async def settle(
        self,
        observations: list[Observation],
        units: list[Unit],
        new_session: Callable[[], Session],
    ) -> None:
        # Outside an offline sandbox, a copy of the target that lived on would share real state.
        if self._subject.isolated:
            self._session = self._session or new_session()
        if self._view and any(may_be_located(self._view, each) for each in observations):
            self._view.start_soon()
        verdicts = await confirm(
            self._subject,
            self._checks,
            observations,
            self._session,
            keep_open=True,
            new_session=new_session,
        )
        units[-1].calls += verdicts.calls
        self._settled.update((observation.key, observation) for observation in verdicts.confirmed)
        settled = list(self._settled.values())
        causes = {id(observation) for observation in root_causes(settled)}
        by_name = {unit.name: unit for unit in units}

        def mark(observation: Observation, outcome: Outcome, reason: str) -> Unit:
            tool = one_line(observation.tool)
            unit = by_name.get(f"tool:{tool}", units[-1])
            row = next(
                (c for c in unit.coverage if (c.tool, c.check) == (tool, observation.check)), None
            )
            if row is None and tool:
                unit.coverage.append(
                    Coverage(tool=tool, check=observation.check, outcome=outcome, reason=reason)
                )
            elif row and row.outcome != "finding":
                row.outcome, row.reason = outcome, reason
            return unit

        for observation in verdicts.confirmed:
            if id(observation) in causes:
                stack = await locate(self._view, observation) if self._view else []
                finding = finding_of(observation, self._subject.target.info.server, stack)
                mark(observation, "finding", f"See finding {finding.id}.").findings.append(finding)
            elif observation.history is None:
                mark(
                    observation, "unreached", "Superseded by another finding on the same argument."
                )
        units[-1].calls += self._view.take_calls() if self._view else 0
        for observation in verdicts.unconfirmed:
            if root_causes([*settled, observation])[-1:] != [observation]:
                continue
            where = one_line(observation.tool, 80) or "the server"
            unit = mark(observation, "error", "A sign of it did not show again in a fresh sandbox.")
            check = observation.check
            if observation.auth:
                unit.gaps.append(f"The check {check} did not finish: what got in did so only once.")
            elif observation.argument and rank(observation.severity) >= rank("medium"):
                unit.gaps.append(f"A sign of {check} in {where} could not be proven or ruled out.")
            if not observation.auth:
                unit.notes.append(
                    f"A sign of {check} in {where} did not show again in a fresh sandbox."
                )
