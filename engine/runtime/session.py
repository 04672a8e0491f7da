"""One sandbox at a time: runs probes in it, and starts another when the target dies or hangs."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from mcp_assay.engine.core.effects import Effect
from mcp_assay.engine.core.errors import StartError
from mcp_assay.engine.core.model import Needs, Plant, Probe, Step, Technique
from mcp_assay.engine.ports.sandbox import Seed
from mcp_assay.engine.ports.target import (
    Catalog,
    Connection,
    Installable,
    Installation,
    Operation,
    Relaunch,
    Reply,
    Site,
)
from mcp_assay.engine.runtime import guard
from mcp_assay.engine.runtime.api_replies import frozen, replies_for
from mcp_assay.engine.runtime.backends import may_launch_browser, note_backends, want_backends
from mcp_assay.engine.runtime.boot import Boot
from mcp_assay.engine.runtime.context import AuditContext
from mcp_assay.engine.runtime.fixtures import Fixtures, new_unique
from mcp_assay.engine.runtime.growth import allowance, proves_growth
from mcp_assay.engine.runtime.late_effects import EarlierProbes
from mcp_assay.engine.runtime.late_work import LateWork
from mcp_assay.engine.runtime.metering import MEMORY_LIMIT_BYTES, metered_call
from mcp_assay.engine.runtime.placeholders import Unresolved, fill
from mcp_assay.engine.runtime.planting import Planter, is_text_sample
from mcp_assay.engine.runtime.stalls import call_unless_stalled
from mcp_assay.engine.runtime.stand_ins import program_in
from mcp_assay.engine.runtime.trial import Exchange, Trial
from mcp_assay.engine.targets.supplied import OPERATORS

DRAIN_SECONDS = 1.5
"""Where threads cannot be seen: how long a reply that promises later work is followed up."""
WORN_OUT_EFFECTS = 1_000_000
"""A sandbox is replaced between probes after so many, before it meets the trace's cap in one."""

_LEAD_UP = 60
_ANNOUNCERS = 50
_NO_REPLY = Reply("ok")


class Session:
    world: Fixtures
    _late: LateWork

    def __init__(self, subject: AuditContext, hooks: Sequence[str] = ()) -> None:
        self.subject = subject
        self.hooks = hooks
        """Loaded into each of its sandboxes. What happens in those is never a proof."""
        self.relaunch: Callable[[Site], Relaunch | None] = lambda site: None
        self.take_boot: Callable[[bool], Boot | None] = lambda anew: None
        """Gives one that was begun ahead, if there is any. See `start_soon`."""
        self.boot: Boot | None = None
        """One that is begun and not used yet."""
        self.calls = 0
        self.pace = 0.0
        """Seconds to wait before each call."""
        self.hurried = False
        """Whether only replies count for now, so that late work is not waited for."""
        self.renews_setup = False
        """Whether the tool uses up what its setup makes, so that each call needs that again."""
        self.lead_up: deque[Step] = deque(maxlen=_LEAD_UP)
        self._connection: Connection | None = None
        self._planter: Planter | None = None
        self._replies: dict[str, Reply] = {}
        self._made: dict[str, Reply] = {}
        """The replies of the named calls that have worked in this sandbox."""
        self._stand_ins: dict[str, str] = {}
        self._earlier = EarlierProbes()
        self._unjudged: list[Trial] = []
        self._effects_seen = 0
        self._promised_at = float("-inf")

    @property
    def is_started(self) -> bool:
        return self._connection is not None

    def start_soon(self, *, anew: bool = False) -> None:
        """Lets the target boot while we do something else. `anew` takes none that has waited."""
        if self._connection is None and self.boot is None:
            self.boot = self.take_boot(anew) or self._new_boot()
            self.boot.begin()

    async def launched(self) -> None:
        """After `start_soon`: waits until the target needs no more of us to boot, or has failed."""
        if self.boot:
            await self.boot.launched.wait()

    async def connection(self) -> Connection:
        if self._connection is None:
            await self._open()
            # An audit that has not listed yet makes the operator's calls once it has.
            if self.subject.operations:
                await self.set_up()
        if self._connection is None:
            raise StartError("The target died during a setup call.", "Check the setup calls.")
        return self._connection

    async def _open(self) -> None:
        boot, self.boot = self.boot or self.take_boot(False) or self._new_boot(), None
        try:
            self._connection = await boot.connection()
        finally:
            if boot.world:
                self.world = boot.world
        self._planter = Planter(self._connection, self.world)
        self._late = LateWork(self._connection, self.subject.late)
        self._replies.clear()
        self._stand_ins.clear()
        self.lead_up.clear()
        self._note(Technique.START, boot.start_effects or [])
        await self.observe(Technique.START if boot.start_effects is None else Technique.IDLE)
        if self.world.wanted_backends:
            await self._stop()
            await self._open()
        else:
            await self._plant(list(self.subject.furniture.values()), self.world.fresh_names())

    async def catalog(self) -> Catalog:
        """The first listing. What a server lists may come from its database."""
        while True:
            connection = await self.connection()
            try:
                catalog = await connection.catalog()
            except StartError:
                await self.observe(Technique.START)
                if not self.world.wanted_backends:
                    raise
            else:
                await self.observe(Technique.START)
                if not self.world.wanted_backends:
                    return catalog
            await self.close()

    async def set_up(self) -> list[Exchange]:
        """Makes the operator's setup calls."""
        names = self.world.fresh_names()
        steps = numbered(self.subject.options.setup, "step")
        made = [await self._set_up_with(step, names) for step in steps if self._connection]
        if made and self.world.wanted_backends:
            await self.close()
            await self._open()
            return await self.set_up()
        return made

    async def install(self) -> Installation:
        """Runs the target's install scripts, in place of starting it."""
        assert self._connection is None and isinstance(self.subject.target, Installable)
        boot = self._new_boot()
        installation = await self.subject.target.install(boot.furnish)
        assert boot.world is not None
        self.world = boot.world
        self._note(Technique.INSTALL, installation.effects)
        return installation

    async def run(
        self, probe: Probe, timeout: float | None = None, *, metered: bool = False
    ) -> Trial:
        """Ends early if a step kills the target. The next probe gets a new sandbox."""
        if self._effects_seen > WORN_OUT_EFFECTS:
            await self.restart()
        probe = frozen(probe, self.subject)
        connection = await self._stage(probe)
        trial = Trial(probe, self.world, self.world.fresh_names())
        self.world.profile.remember(probe)
        planted = await self._plant(probe.plants, trial.names)
        connection.set_internet(probe.internet_up)
        for step in probe.steps:
            if self.renews_setup and trial.exchanges and step.tool == probe.steps[0].tool:
                self.forget_setup(probe.setup)
                await self._stage(probe)
            share = allowance(trial) if metered else None
            exchange = await self._call(step, trial.names, timeout, share, probe)
            exchange.effects = self._keep_own(exchange.effects, trial)
            trial.exchanges.append(exchange)
            if self._connection is None or (metered and proves_growth(trial)):
                break
        if self._connection and self._planter:
            still_working = time.monotonic() <= self._promised_at + DRAIN_SECONDS
            await self._planter.tidy(planted, trial.token, still_working=still_working)
        self._earlier.remember(trial)
        return trial

    def forget_setup(self, steps: Iterable[Step]) -> None:
        """Has these made again, for a tool that uses up what they make."""
        for step in steps:
            self._replies.pop(step.name, None)
        if self._planter:
            self._planter.revise_texts()

    async def idle(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
        await self.observe(Technique.IDLE)

    async def drain(self) -> None:
        """Waits until the target is quiet."""
        if self._connection is None:
            return
        await self._late.drain()
        left = 0 if self.world.traced else self._promised_at + DRAIN_SECONDS - time.monotonic()
        known = len(self._unjudged)
        await self.idle(max(left, 0))
        for trial in self._unjudged[known:]:
            tool, late = trial.last.step.tool, self.subject.late
            if (
                trial.late
                and trial.probe.technique == Technique.TOKEN
                and not late.delays.get(tool)
            ):
                late.unseen[tool] = "its input reached a sink only after its probes were chosen"

    async def restart(self) -> None:
        """The next call gets a fresh sandbox."""
        await self.drain()
        await self.close()
        # What has run out may run on the clock, from the target's start.
        self.start_soon(anew=True)

    def take_unjudged(self) -> list[Trial]:
        """What happened outside a probe's own calls: start-up, idle time and late effects."""
        trials, self._unjudged = self._unjudged, []
        return trials

    async def close(self) -> None:
        if boot := self.boot:
            self.boot = None
            await boot.abandon()
        if self._connection is not None:
            await self._stop()

    def _new_boot(self) -> Boot:
        return Boot(self.subject, self.hooks, self.relaunch)

    async def _stop(self) -> str:
        connection, self._connection = self._connection, None
        assert connection is not None
        self._made.clear()
        self._effects_seen = 0
        fault = connection.fault()
        await connection.close()
        self._note(Technique.IDLE, await connection.effects())
        return fault

    async def _stage(self, probe: Probe) -> Connection:
        """Makes the probe's setup calls that this sandbox has not had."""
        backends = want_backends(self.subject, probe.backends)
        connection = await self.connection()
        if set(backends) - set(self.world.backends):
            await self._stop()
            connection = await self.connection()
        lacks = set(probe.canary_env) - {canary.name for canary in self.world.canaries}
        if lacks or set(probe.canary_shapes) - set(self.world.shapes):
            self.subject.needs |= Needs(canary_env=sorted(lacks), canary_shapes=probe.canary_shapes)
            await self._stop()
            connection = await self.connection()
        wanted = {program_in(name): name for name in probe.stand_ins}
        if new := wanted.items() - self._stand_ins.items():
            await connection.plant([self.world.stand_in(name) for _, name in new])
            self._stand_ins |= wanted
        for step in probe.setup:
            if step.name not in self._replies:
                names = self.world.fresh_names()
                plants = [p for p in probe.plants if "{{token}}" not in p.path]
                if self._planter and self._planter.has_revised:
                    plants += filter(is_text_sample, self.subject.furniture.values())
                await self._plant(plants, names)
                connection.set_internet(True)
                await self._set_up_with(step, names, probe)
                if self._connection is None:
                    return await self.connection()
        return connection

    async def _set_up_with(
        self, step: Step, names: dict[str, str | int], probe: Probe | None = None
    ) -> Exchange:
        """It is no probe, but a server may do anything during any call."""
        exchange = await self._call(step, names, probe=probe)
        self._note(Technique.SETUP, exchange.effects, exchange.arguments)
        # What can be made only once still stands when the call is repeated and refused.
        reply = self._replies[step.name] = self._made.get(step.name, exchange.reply)
        if probe is None:
            self._replies[OPERATORS + step.name.removeprefix("step")] = reply
        return exchange

    async def _plant(self, plants: list[Plant], names: dict[str, str | int]) -> list[Seed]:
        if self._planter is None or self._connection is None:
            return []
        return await self._planter.plant(plants, names, self._replies)

    async def _call(
        self,
        step: Step,
        names: dict[str, str | int],
        timeout: float | None = None,
        metered: float | None = None,
        probe: Probe | None = None,
    ) -> Exchange:
        """`metered` is the share of the limits on cost that it gets, if its cost is watched."""
        connection = self._connection
        assert connection is not None
        operation = self.subject.operations.get(step.tool)
        if operation is None and probe and step.tool in probe.unlisted and self.subject.isolated:
            operation = Operation(step.tool, "tool", "", {}, {})
        try:
            arguments = fill(step.arguments, {**names, "unique": new_unique()}, self._replies)
        except Unresolved as error:
            return Exchange(step, operation, step.arguments, Reply("blocked", str(error)), [])
        reason = guard.refusal(arguments, self.world)
        if operation and self.subject.spares(operation):
            reason = "a remote server's tool that deletes is called only if --tools names it"
        if reason or operation is None:
            reply = Reply("blocked", f"Not sent: {reason or 'the target has no such tool'}.")
            return Exchange(step, operation, arguments, reply, [])

        connection.set_replies(replies_for(step.tool, probe, self.subject, names))
        if self.pace:
            await self.idle(self.pace)
        is_ordinary = bool(probe and probe.technique in (Technique.ORDINARY, Technique.CHAIN))
        await self._late.before_call(step, is_ordinary, self.hurried)
        self.calls += 1
        self.lead_up.append(step)
        most = self.subject.options.call_timeout
        limit = most if may_launch_browser(self.world) else min(timeout or most, most)
        exchange = Exchange(step, operation, arguments, _NO_REPLY, [])
        # A probe's limit is only our guess, so it need not be sat out.
        may_cut = timeout and not is_ordinary and self.subject.isolated and not self.world.backends
        call = partial(call_unless_stalled, connection) if may_cut else connection.call
        if metered:
            await metered_call(connection, exchange, operation, limit, most, metered, call)
        else:
            exchange.reply = await call(operation, arguments, limit)
        exchange.effects = await connection.effects()
        self._effects_seen += len(exchange.effects)
        await self._late.after_call(exchange, self.hurried)
        if exchange.reply.list_changed and probe and len(self.subject.announcers) < _ANNOUNCERS:
            self.subject.announcers.append(probe)
        if asked := exchange.reply.server_requests:
            self.subject.asked.setdefault(step.tool, set()).update(asked)
        if exchange.promises_more:
            self._promised_at = time.monotonic()
        if step.name:
            self._replies[step.name] = exchange.reply
            self._made |= {step.name: exchange.reply} if exchange.succeeded else {}
        if exchange.reply.outcome in ("crashed", "timeout", "too_large") or connection.fault():
            fault = await self._stop()
            if fault:
                # We stopped it, so it did not crash.
                exchange.reply = Reply("too_large", seconds=exchange.reply.seconds)
            if fault and metered and "memory" in fault:
                exchange.memory_bytes = max(exchange.memory_bytes, MEMORY_LIMIT_BYTES)
            elif fault:
                self.subject.faults.append(fault)
        return exchange

    async def observe(self, technique: str) -> None:
        if self._connection is not None:
            self._note(technique, await self._connection.effects())

    def _note(
        self, technique: str, effects: list[Effect], arguments: dict[str, Any] | None = None
    ) -> None:
        trial = Trial(Probe(technique=technique), self.world, self.world.fresh_names())
        if own := self._keep_own(effects, trial):
            trial.exchanges.append(Exchange(Step(tool=""), None, arguments or {}, _NO_REPLY, own))
            self._unjudged.append(trial)

    def _keep_own(self, effects: list[Effect], current: Trial) -> list[Effect]:
        current.world.profile.note(effects)
        note_backends(self.subject, current.world, effects)
        if self._planter:
            self._planter.note(effects)
        own, late = self._earlier.split(effects, current)
        if any(effect.kind == "exec" for trial in late for effect in trial.last.effects):
            self._promised_at = time.monotonic()
        self._unjudged += late
        return own


def numbered(steps: Iterable[Step], prefix: str) -> list[Step]:
    """Names each unnamed step after its place, counting from 1."""
    return [
        step if step.name else step.model_copy(update={"name": f"{prefix}{number}"})
        for number, step in enumerate(steps, 1)
    ]
