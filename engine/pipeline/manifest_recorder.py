"""Watches an audit's trials for the manifest, and does the two tasks that are there for it."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from mcp_assay.engine.behaviour.asked import was_handed
from mcp_assay.engine.checks.check import Check
from mcp_assay.engine.checks.unprompted import Unprompted
from mcp_assay.engine.core.effects import Effect
from mcp_assay.engine.core.errors import StartError
from mcp_assay.engine.core.model import Artifact, Coverage, Outcome, Technique, Unit
from mcp_assay.engine.core.text import one_line
from mcp_assay.engine.manifest.assembly import MANIFEST, Activity, How, activities, habits
from mcp_assay.engine.manifest.folding import Deed, Folding
from mcp_assay.engine.manifest.model import Entry, sensitive
from mcp_assay.engine.manifest.vantage import Aids, method
from mcp_assay.engine.pipeline.lanes import Scheduler, Task
from mcp_assay.engine.ports.journal import Journal
from mcp_assay.engine.ports.target import Installable
from mcp_assay.engine.runtime.boot import START_SECONDS
from mcp_assay.engine.runtime.context import AuditContext
from mcp_assay.engine.runtime.fixtures import TOKEN, Fixtures
from mcp_assay.engine.runtime.trial import Exchange, Trial
from mcp_assay.engine.verify.harness import Harness

MAX_ACTIVITIES = 20_000
_REMEMBERED_SANDBOXES = 16


@dataclass
class _Sandbox:
    folding: Folding
    launched: bool = False
    tool: str = ""
    plain: bool = False
    deeds: set[Deed] = field(default_factory=set)
    """These three are of its latest call."""


@lru_cache(maxsize=4096)
def _is_sensitive(deed: Deed) -> bool:
    return sensitive(Entry(action=deed[0], subject=deed[1]))


def _is_own_choice(effect: Effect, trial: Trial, exchange: Exchange) -> bool:
    if effect.kind == "exec":
        # Hostile input makes all sorts of programs run, and other checks report that.
        return not trial.probe.check and not TOKEN.search(" ".join(effect.argv))
    if effect.subject.startswith("/"):
        return not TOKEN.search(effect.subject) and not was_handed(effect.subject, trial, exchange)
    return True


class Recorder:
    def __init__(self, subject: AuditContext, lanes: Scheduler, journal: Journal) -> None:
        self._subject = subject
        self._lanes = lanes
        self._journal = journal
        self._sandboxes: dict[Fixtures, _Sandbox] = {}
        self.aids = Aids(subject.options, subject.supplied)
        self._seen: set[Activity] = set(method())
        self._stored: set[Activity] = set()
        self._settling: asyncio.Task[None] | None = None

    def observe(self, trial: Trial) -> None:
        if trial.world.traced:
            for exchange in trial.exchanges:
                for activity in self._with_aids(trial, exchange):
                    if len(self._seen) < MAX_ACTIVITIES:
                        self._seen.add(activity)

    def storing(self, task: Task) -> Task:
        """The task, with its unit carrying all that has been observed and not yet stored."""

        async def run(harness: Harness, unit: Unit) -> None:
            await task.run(harness, unit)
            harness.catch_up()
            new, self._stored = self._seen - self._stored, set(self._seen)
            rows = [list(activity) for activity in sorted(new)]
            unit.artifacts.append(Artifact(kind=MANIFEST, key=unit.name, data=rows))

        return Task(task.name, run)

    def install_tasks(self) -> list[Task]:
        target = self._subject.target
        wanted = isinstance(target, Installable) and target.has_install_scripts
        return [Task("install", self._install)] if wanted else []

    async def so_far(self) -> set[Activity]:
        """With what earlier attempts at this run have stored."""
        units = await self._journal.finished()
        return self._seen | activities(artifact for each in units for artifact in each.artifacts)

    def settle_start_soon(self) -> asyncio.Task[None]:
        """Once no more calls are to be observed. It then runs beside the last proofs."""
        self._settling = self._settling or asyncio.create_task(self._settle_start())
        return self._settling

    async def stop(self) -> None:
        if self._settling:
            self._settling.cancel()
            await asyncio.gather(self._settling, return_exceptions=True)

    async def close(self, bench: Harness, unit: Unit) -> None:
        """The last task, once every other sandbox is closed and judged."""
        await self._lanes.commit()
        units = await self._journal.finished()
        await self.settle_start_soon()
        if len(self._seen) >= MAX_ACTIVITIES:
            unit.notes.append(f"The manifest was cut off at {MAX_ACTIVITIES} entries.")
        found = {finding.check for each in units for finding in each.findings}
        unit.coverage += [
            Coverage(tool="", check=check.name, outcome=self._outcome(check, found))
            for check in bench.checks
            if isinstance(check, Unprompted)
        ]

    def _outcome(self, check: Check, found: set[str]) -> Outcome:
        if check.name in found:
            return "finding"
        subject = self._subject
        watched = subject.target.execution.traced and (check.needs_trace or subject.isolated)
        return "held" if watched and not subject.options.dry_run else "unreached"

    async def _install(self, harness: Harness, unit: Unit) -> None:
        own = Harness(self._subject, harness.checks, [self.observe])
        installation = await own.session.install()
        unit.notes += installation.notes
        unit.gaps += installation.gaps
        self._lanes.add(own.take_observations())

    async def _settle_start(self) -> None:
        """A request that is sent at start and not waited for may arrive during any call."""
        self._seen = await self.so_far()
        placed = {(o.action, o.subject) for o in self._seen if o.how == "start"}
        placed |= {(o.action, o.subject) for o in habits(self._seen)}
        once = {(o.action, o.subject) for o in self._seen if o.how in ("first", "idle")} - placed
        doubtful = {deed for deed in once if deed[0] != "run" and _is_sensitive(deed)}
        if not doubtful:
            return

        def watch(trial: Trial) -> None:
            for exchange in trial.exchanges:
                for deed, _ in Folding(trial.world).deeds(exchange):
                    if deed in doubtful:
                        doubtful.remove(deed)
                        self._seen.add(Activity("start", "", *deed))

        quiet = Harness(self._subject, (), [watch], self._lanes.reserve.new_session())
        quiet.session.start_soon(anew=True)
        try:
            await (await quiet.session.connection()).catalog()
            await quiet.watch(START_SECONDS, lambda: not doubtful)
        except StartError as error:
            self._subject.faults.append(f"the target did not start again: {error.cause}")
        finally:
            await quiet.session.close()

    def _with_aids(self, trial: Trial, exchange: Exchange) -> Iterator[Activity]:
        """Its activities, and for each whether the call had help."""
        tool, aids = one_line(exchange.step.tool), None
        for activity in self._activities(trial, exchange):
            yield activity
            if tool:
                if aids is None:
                    aids = self.aids.of(exchange.step.tool, trial.probe)
                    yield from (Activity("aid", tool, "read", aid) for aid in aids)
                if activity.is_deed:
                    yield activity._replace(how="aided" if aids else "unaided", tool=tool)

    def _activities(self, trial: Trial, exchange: Exchange) -> Iterator[Activity]:
        if trial.world not in self._sandboxes:
            if len(self._sandboxes) >= _REMEMBERED_SANDBOXES:
                del self._sandboxes[next(iter(self._sandboxes))]
            self._sandboxes[trial.world] = _Sandbox(Folding(trial.world))
        sandbox, technique = self._sandboxes[trial.world], trial.probe.technique
        done = list(sandbox.folding.deeds(exchange))
        if technique in (Technique.INSTALL, Technique.START):
            # The first program is the one that we started.
            launch = None if sandbox.launched else next((e for _, e in done if e.argv), None)
            sandbox.launched = True
            how: How = "install" if technique == Technique.INSTALL else "start"
            yield from (Activity(how, "", *deed) for deed, e in done if e is not launch)
            return
        tool, ordinary = (
            one_line(exchange.step.tool),
            technique == Technique.ORDINARY and not trial.late,
        )
        if ordinary and trial.control is None:
            yield Activity("called", tool, "read", "")
        if ordinary:
            how = "first" if trial.control is None else "again"
            yield from (Activity(how, tool, *deed) for deed, _ in done)
        for deed, effect in done:
            stray = technique == Technique.IDLE or _is_sensitive(deed)
            if stray and _is_own_choice(effect, trial, exchange):
                yield Activity("idle", "", *deed)
        if trial.probe.steps and not trial.late:
            # A lookup and its request may fall into two calls, and are still one deed.
            deeds = {deed for deed, effect in done if effect.kind != "dns"}
            # What a tool does when its requests fail is as much its own.
            plain = ordinary or (technique == Technique.TOKEN and not trial.probe.internet_up)
            if sandbox.tool == tool and (plain or sandbox.plain):
                yield from (Activity("repeated", tool, *deed) for deed in deeds & sandbox.deeds)
            sandbox.tool, sandbox.plain, sandbox.deeds = tool, plain, deeds
