"""One audit, in the order of its steps: install, list, reach, taint and probe, survey.

Finished units are verified and stored in batches all the while, so that a killed run can resume.
"""

import asyncio
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

from mcp_assay.engine.checks.check import Survey
from mcp_assay.engine.checks.registry import enabled
from mcp_assay.engine.core.errors import StartError, UsageError
from mcp_assay.engine.core.events import PhaseStarted, Planned, UnitsFinished
from mcp_assay.engine.core.model import DEFINITIONS, Artifact, AuditOptions, Probe, Technique, Unit
from mcp_assay.engine.core.text import one_line
from mcp_assay.engine.pipeline.auth_probes import run_auth_probes
from mcp_assay.engine.pipeline.coverage import coverage_of, note_unseen_work, why_unreached
from mcp_assay.engine.pipeline.cross_tool import SHARES, probe_across_tools
from mcp_assay.engine.pipeline.examine import Examination, OverBudget
from mcp_assay.engine.pipeline.forecast import Forecast, in_probing_order, slowest_first, unit_name
from mcp_assay.engine.pipeline.helpers import Helpers
from mcp_assay.engine.pipeline.hidden_tools import HiddenTools
from mcp_assay.engine.pipeline.lanes import Scheduler, Task
from mcp_assay.engine.pipeline.manifest_recorder import Recorder
from mcp_assay.engine.pipeline.oauth import oauth_tasks
from mcp_assay.engine.pipeline.sibling_guards import GUARD, past_a_guard
from mcp_assay.engine.pipeline.supplies import Supplies, taken_over
from mcp_assay.engine.poisoning.listing import definitions_of, language_notes
from mcp_assay.engine.ports.journal import Journal
from mcp_assay.engine.ports.target import Catalog, Operation, Target
from mcp_assay.engine.reach.plan import Reach, call_order
from mcp_assay.engine.reach.web_api.scout import Scout, listed_by
from mcp_assay.engine.runtime.backends import backend_notes, lacking_backends
from mcp_assay.engine.runtime.context import AuditContext
from mcp_assay.engine.runtime.fixtures import TOKEN
from mcp_assay.engine.runtime.session import Session
from mcp_assay.engine.runtime.trial import Observation, Trial
from mcp_assay.engine.schema.roles import Manner, manner
from mcp_assay.engine.source.notes import source_notes
from mcp_assay.engine.taint.injection_point import Technology
from mcp_assay.engine.taint.inside import InsideView
from mcp_assay.engine.taint.scouting import expect_scouting, sink_notes
from mcp_assay.engine.verify.control import Control, met_a_wall, turned_away
from mcp_assay.engine.verify.harness import Harness, Observer
from mcp_assay.engine.verify.late_listing import find_late_tools
from mcp_assay.engine.verify.verifier import Verifier

FIRST_TRY_SECONDS = 4
"""A tool that is slower than this is put off, so that it does not hold up the rest."""
MAX_LATE_TOOLS = 200
SECOND_LANE_FROM_TOOLS = 8
"""With this many tools, a second sandbox saves more time than its start costs."""

Stage = Callable[["Audit"], list[Task]]
"""More work for an audit, planned once the tools are listed and run after they are examined."""


async def run_audit(
    target: Target, options: AuditOptions, journal: Journal, stages: Sequence[Stage] = ()
) -> None:
    await audit_from(Session(AuditContext(target, options)), journal, stages)


async def audit_from(
    first: Session, journal: Journal, stages: Sequence[Stage] = (), spares: Sequence[Session] = ()
) -> None:
    """`spares` are unused sessions that have begun to start. The caller closes them."""
    audit = Audit(first, journal, spares)
    try:
        await audit.run(stages)
    finally:
        await audit.lanes.stop()
        await audit.recorder.stop()
        await audit.scout.close()
        await audit.inside.close()
        await audit.verifier.close()
        await audit.lanes.close()


class Audit:
    catalog: Catalog
    operations: list[Operation]
    """Those that are audited, in the order in which they are called."""

    def __init__(self, first: Session, journal: Journal, spares: Sequence[Session] = ()) -> None:
        self.subject = first.subject
        self.journal = journal
        self.checks = enabled(self.subject.options.skip_checks)
        self.observers: list[Observer] = []
        self.inside = InsideView(self.subject)
        self.observers.append(self.inside.observe)
        self.verifier = Verifier(self.subject, self.checks, self.inside)
        self.lanes = Scheduler(
            first, self.checks, self.observers, self.verifier, self._verify_and_store, spares
        )
        self._helpers = Helpers(self.lanes)
        self.recorder = Recorder(self.subject, self.lanes, journal)
        self.observers.append(self.recorder.observe)
        self.scout = Scout(self.subject)
        self.reach = Reach(self.subject, self.scout, self.inside.is_queried)
        self._spares = spares
        self.revealed: set[Technology] = set()
        self.supplies = Supplies(self.subject, self.lanes, self.reach, self.recorder.aids)
        self.observers.append(self.supplies.observe)
        self._late_tools: list[Operation] = []
        self._phase, self._forecast = "", Forecast(())

    @property
    def calls_tools(self) -> bool:
        return self.subject.target.callable and not self.subject.options.dry_run

    async def run(self, stages: Sequence[Stage]) -> None:
        units = await self.journal.finished()
        finished, self._unchanged = {unit.name for unit in units}, taken_over(units)
        self._is_resumed = any(name.startswith("tool:") for name in finished)
        self._has_guards = any(each.kind == GUARD for unit in units for each in unit.artifacts)
        # First, so that what the scripts do is reported even if the server then fails to start.
        install = self.recorder.install_tasks()
        await self._run_phase("install", install, finished)
        oauth = oauth_tasks(self.subject.target, self.checks, self.lanes)
        await self._run_phase("start", oauth, finished)
        await self.lanes.commit()
        await self.journal.emit(PhaseStarted("start"))
        harness = self.lanes.first
        await self._list(harness)
        chains = [Task(f"crossing:{n}", partial(self._across, n)) for n in range(SHARES)]
        chains += self.supplies.expectation_tasks()
        hidden = HiddenTools(self.subject, self.lanes, self.reach).tasks(self._site)
        extra = [stage(self) for stage in stages]
        closing = [Task("survey", self._survey), Task("manifest", self.recorder.close)]
        self._other_units = sum(map(len, (install, oauth, chains, hidden, *extra, closing)))
        await self._announce()
        if self.calls_tools:
            await self.journal.emit(PhaseStarted("reach"))
            harness.session.take_boot = self.lanes.reserve.take
            self.lanes.reserve.keep_filled()
            await self._set_up(harness, finished)
            if len(self.operations) >= SECOND_LANE_FROM_TOOLS:
                self.lanes.add_lane()
            harness.catch_up()
            expect_scouting(self.inside)
            await self._reach(harness, self.operations)
            await self._reach_late_tools()
        self._forecast = Forecast(op for op in self.operations if unit_name(op) not in finished)
        await self._probe(finished, deleters=False)
        await self._run_phase("chain", chains, finished)
        await self._probe(finished, deleters=True)
        while self.calls_tools and await self._reach_late_tools():
            await self._probe(finished, deleters=False)
            await self._probe(finished, deleters=True)
        await self._run_phase("probe", hidden, finished)
        for tasks in extra:
            await self._run_phase("widen", tasks, finished)
        for task in closing:
            await self._run_phase("survey", [task], finished)
        await self.lanes.commit()

    async def _announce(self) -> None:
        names = [one_line(operation.name) for operation in self.operations]
        await self.journal.emit(Planned(names, len(names) + self._other_units))

    async def _probe(self, finished: set[str], *, deleters: bool) -> None:
        tools = [op for op in self.operations if (manner(op) == Manner.DELETES) == deleters]
        if not deleters:
            tools = in_probing_order(tools, self.reach.recipes)
        if len(self.lanes.harnesses) > 1:
            tools = slowest_first(tools, self.reach.recipes)
        tasks = [Task(unit_name(op), partial(self._examine, op)) for op in tools]
        await self._run_phase("probe", tasks, finished)
        finished.update(task.name for task in tasks)

    async def _run_phase(self, phase: str, tasks: list[Task], finished: set[str]) -> None:
        if pending := [self.recorder.storing(task) for task in tasks if task.name not in finished]:
            self._phase = phase
            await self.journal.emit(PhaseStarted(phase))
            await self.lanes.run(pending)

    async def _list(self, harness: Harness) -> None:
        self.catalog = await listed_by(harness.session, self._spares)
        connection = await harness.session.connection()
        self._on_http = connection.door is not None
        self._site = connection.site
        await harness.session.observe(Technique.START)
        listed = self.subject.operations = {op.name: op for op in self.catalog.operations}
        options = self.subject.options
        for name in (*options.tools, *(step.tool for step in options.setup)):
            if name not in listed:
                raise UsageError(
                    f"The target has no tool named {one_line(name, 80)}.",
                    "Audit it without naming tools, or with --dry-run, to see those that it has.",
                )
        self.supplies.check_tools()
        self.operations = call_order(
            listed[name] for name in dict.fromkeys(options.tools or listed)
        )

    async def _set_up(self, harness: Harness, finished: set[str]) -> None:
        operators = await harness.session.set_up()
        for number, exchange in enumerate(operators, 1):
            if not exchange.succeeded:
                raise UsageError(
                    f"Setup call {number} did not succeed.",
                    "Check its arguments against the tool's schema.",
                    stderr=one_line(exchange.reply.text, 600),
                )
        if self.subject.supplied.setup and self._unchanged is None:
            # A supplied call could switch a flaw off, so what works without is first probed so.
            unaided = Reach(self.subject, self.scout, self.inside.is_queried, aided=False)
            tasks = await self.supplies.unaided_tasks(unaided, self.operations, finished)
            await self._run_phase("probe", tasks, finished)
            await self.lanes.drain()
            await self.lanes.close()
            await self.lanes.commit()
            await self.verifier.close()
        await self.supplies.set_up(harness, operators)

    async def _reach(self, harness: Harness, operations: list[Operation]) -> None:
        send = partial(self._ordinary, harness, Control(harness), FIRST_TRY_SECONDS)
        try:
            while operations:
                await self.reach.all_but_deleters(operations, send)
                operations = await turned_away(harness, self.reach.recipes, operations)
        except StartError as error:
            self.subject.faults.append(f"the target did not start again: {error.cause}")

    async def _reach_late_tools(self) -> bool:
        """Whether calls have brought new tools. A narrowed audit keeps to those that it names."""
        known = len(self.operations)
        while not self.subject.options.tools and len(self._late_tools) < MAX_LATE_TOOLS:
            try:
                new = await find_late_tools(self.lanes.harnesses)
            except StartError as error:
                self.subject.faults.append(f"the target could not be listed again: {error.cause}")
                break
            if not new:
                break
            self._late_tools += new
            self.operations += call_order(new)
            await self._announce()
            await self._reach(self.lanes.first, new)
        return len(self.operations) > known

    async def _ordinary(
        self, harness: Harness, control: Control, timeout: float | None, probe: Probe
    ) -> Trial:
        trial = await control.send(partial(harness.run, probe, timeout))
        for check in self.checks:
            self.revealed |= check.reveals(trial.last.said[:2000])
        return trial

    async def _examine(self, operation: Operation, harness: Harness, unit: Unit) -> None:
        name = one_line(operation.name)
        examination, cut_short = None, ""
        is_called = self.calls_tools and not self.subject.spares(operation)
        try:
            if is_called:
                recipe = self.reach.recipes.get(operation.name)
                send = partial(self._ordinary, harness, Control(harness), None)
                if (
                    not (recipe and recipe.exchange)
                    or recipe.exchange.reply.outcome == "timeout"
                    or met_a_wall(recipe, self.subject.walls)
                ):
                    recipe = await self.reach.one(operation, send)
                    if await turned_away(harness, self.reach.recipes, [operation], retry=False):
                        recipe = await self.reach.one(operation, send)
                recipe = await self.supplies.try_again(recipe, harness, send, unit)
                examination = Examination(harness, recipe, self.revealed, self.inside)
                await harness.session.connection()
                if recipe.exchange and recipe.exchange.reply.outcome == "timeout":
                    cut_short = "it did not answer an ordinary call in time"
                elif recipe.exchange and recipe.exchange.reply.outcome == "too_large":
                    cut_short = "an ordinary call went past one of our limits"
                elif recipe.exchange and recipe.exchange.reply.outcome != "crashed":
                    async with self._helpers.lent(harness, recipe, unit) as helpers:
                        await examination.run(helpers)
                    self.reach.recipes[operation.name] = examination.recipe
        except OverBudget as limit:
            cut_short = str(limit)
        except StartError as error:
            cut_short = f"the target did not start again: {error.cause}"
        if examination and examination.obstructed:
            checks = ", ".join(sorted(examination.obstructed))
            unit.gaps.append(f"Probes of {name} kept being turned away, for: {checks}.")
        if cut_short:
            unit.gaps.append(f"The probes of {name} were cut short: {cut_short.rstrip('.')}.")
        recipe = examination.recipe if examination else None
        if recipe and recipe.reached:
            unit.reached.append(name)
        else:
            lacking, offline = lacking_backends(self.subject), self.subject.isolated
            unit.unreached.append(why_unreached(name, recipe, is_called, lacking, offline))
        unit.notes += _asked(f"During calls of {name}", self.subject.asked.get(operation.name, ()))
        unit.coverage += coverage_of(name, harness, examination, bool(cut_short))
        unit.artifacts.append(self.supplies.inspection(operation, examination))
        unit.artifacts += examination.guards.values() if examination else ()
        self._has_guards |= bool(examination and examination.guards)

    async def _across(self, share: int, harness: Harness, unit: Unit) -> None:
        try:
            if self.subject.isolated:
                recipes, unchanged = list(self.reach.recipes.values()), self._unchanged or ()
                await probe_across_tools(harness, recipes, self.revealed, share, unchanged)
        except StartError as error:
            unit.gaps.append(f"Chains across tools were cut short: {error.cause}")

    async def _weigh_guards(self, harness: Harness) -> None:
        if self._has_guards:
            await self.lanes.commit()
            for probe in past_a_guard(await self.journal.finished(), self.subject.operations):
                await harness.run(probe)

    def _source_notes(self) -> list[str]:
        subject = self.subject
        given = " ".join([*subject.target.info.command, *self._site.variables])
        notes = source_notes(subject.source, subject.operations, given)
        # After a resume, or with some tools left out, the view has seen only a part.
        is_whole = not (subject.options.tools or self._is_resumed)
        return notes + (sink_notes(self.inside) if is_whole else [])

    async def _survey(self, harness: Harness, unit: Unit) -> None:
        """Lists again, waits for what is still to come, and runs the checks of the whole server."""
        after = None
        try:
            if self.calls_tools:
                await self._weigh_guards(harness)
                await asyncio.gather(self.lanes.drain(), self.inside.drain())
                await harness.session.idle(self.subject.options.idle)
                after = await (await harness.session.connection()).catalog()
                after = _without_our_input(after)
        except StartError as error:
            unit.gaps.append(f"The tools could not be listed again after use: {error.cause}")
        probes_auth = self._on_http and not self.subject.options.dry_run
        auth = await run_auth_probes(harness, unit) if probes_auth else None
        await self.scout.close()
        unit.calls += self.scout.calls + self.inside.take_calls()
        await self.lanes.close()
        self.recorder.settle_start_soon()
        unreached = [r.operation for r in self.reach.recipes.values() if not r.reached]
        if unreached and self.subject.walls_passed > 1:
            missed = one_line(", ".join(operation.name for operation in unreached), 300)
            unit.gaps.append(f"A limit or a stuck state kept turning calls away. Missed: {missed}.")
        target = self.subject.target
        survey = Survey(
            target,
            self.journal,
            self.catalog,
            after,
            unreached,
            auth,
            self.subject.options,
            self._site,
            await self.recorder.so_far(),
        )
        for check in self.checks:
            self.lanes.add(await check.survey(survey))
        if any(check.name == "tool-poisoning" for check in self.checks):
            unit.notes += language_notes(definitions_of(self.catalog).items())
        unit.gaps += self.catalog.gaps
        unit.notes += backend_notes(self.subject) + self._source_notes()
        unit.notes += _asked("As it started", self.catalog.server_requests) + self.catalog.notes
        if len(self._late_tools) >= MAX_LATE_TOOLS:
            unit.gaps.append(
                f"More than {MAX_LATE_TOOLS} tools were listed late. We stopped there."
            )
        self.supplies.conclude(unit)
        note_unseen_work(unit, self.subject.late.unseen, self.checks)
        unit.artifacts += [_definitions(self.catalog, self._late_tools), *survey.artifacts]
        for said, names in (
            ("Its errors asked for variables, which got canaries", self.subject.needs.canary_env),
            ("It started with stand-ins for missing programs", self.subject.needs.stand_ins),
            ("Its tools ran stand-ins in place of these programs", self.reach.stand_ins),
        ):
            unit.notes += [f"{said}: {one_line(', '.join(names))}."] if names else []

    async def _verify_and_store(self, units: list[Unit], observations: list[Observation]) -> None:
        if observations:
            await self.verifier.settle(observations, units, self.lanes.reserve.new_session)
        units[-1].gaps += self.subject.take_faults()
        await self.journal.emit(UnitsFinished(units))
        if self._phase == "probe" and (left := self._forecast.after(units)):
            await self.journal.emit(PhaseStarted("probe", left))


def _without_our_input(catalog: Catalog) -> Catalog:
    """A resource that a probe made is named by us, odd characters and all."""
    theirs = [op for op in catalog.operations if op.kind != "resource" or not TOKEN.search(op.name)]
    return replace(catalog, operations=theirs)


def _asked(when: str, methods: Collection[str]) -> list[str]:
    if not methods:
        return []
    asked = ", ".join(sorted(methods))
    return [f"{when}, the server asked the client for {asked}. No user or model was involved."]


def _definitions(catalog: Catalog, late: list[Operation]) -> Artifact:
    listed = {op.name: op.definition for op in (*catalog.operations, *late)}
    return Artifact(kind=DEFINITIONS, data={"instructions": catalog.instructions, "tools": listed})
