"""Examining one tool: taint each argument, then let the checks probe it."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from mcp_assay.engine.checks.check import Check
from mcp_assay.engine.checks.registry import CHECKS
from mcp_assay.engine.core.model import Artifact, Probe, Step, Technique
from mcp_assay.engine.pipeline.helpers import share_out
from mcp_assay.engine.pipeline.relays import Relays
from mcp_assay.engine.pipeline.sibling_guards import guard_in
from mcp_assay.engine.pipeline.variants import (
    Variants,
    conduct,
    fails_alike,
    other_choice,
    without_rivals,
)
from mcp_assay.engine.reach.evidence import shows_work
from mcp_assay.engine.reach.ordinary_call import Recipe, merged
from mcp_assay.engine.reach.plan import with_fresh_names
from mcp_assay.engine.runtime.refusals import refusal_in
from mcp_assay.engine.runtime.trial import Exchange, Trial
from mcp_assay.engine.schema.entries import with_entries
from mcp_assay.engine.schema.fields import Field
from mcp_assay.engine.schema.generate import value_at
from mcp_assay.engine.schema.roles import Manner, manner
from mcp_assay.engine.source.offers import offered_prefixes
from mcp_assay.engine.taint.injection_point import BROKEN_SYNTAX, TOKEN, InjectionPoint, Technology
from mcp_assay.engine.taint.inside import InsideView
from mcp_assay.engine.taint.scouting import scout_argument, scout_call
from mcp_assay.engine.taint.sinks import Sinks
from mcp_assay.engine.verify.control import Control, Obstructed, Remedy
from mcp_assay.engine.verify.harness import Harness, can_see

MAX_SECONDS = 120
MAX_RESTARTS = 24
MAX_HANGS = 4
MAX_CRASHES_PER_ARGUMENT = 4
MAX_OBSTRUCTED = 3
MAX_SCOUTED_SECONDS = 2
MIN_PROBE_SECONDS = 5
"""A probe gets twenty times as long as the ordinary call took, and at least this."""


class OverBudget(Exception):
    """The message says which limit was met."""


class _KeepsCrashing(Exception):
    """More probes of this argument would only show the same crash again."""


class Examination:
    def __init__(
        self,
        bench: Harness,
        recipe: Recipe,
        revealed: set[Technology],
        view: InsideView | None = None,
    ) -> None:
        self.recipe = recipe
        self.sent: Counter[str] = Counter()
        self.blocked: Counter[str] = Counter()
        self.passed_over: set[str] = set()
        """Checks that were not run on an argument, because another finding explains it."""
        self.unanswered: set[str] = set()
        """Checks with a probe that got no usable reply."""
        self.superseded_by: dict[str, str] = {}
        self.obstructed: set[str] = set()
        """Checks with a probe that something kept from the tool."""
        self.untested: dict[str, str] = {}
        self.untried_choices = False
        self.sinks: dict[str, Sinks] = {}
        self.guards: dict[str, Artifact] = {}
        self._view = view
        self._controls = [Control(bench, recipe)]
        """One for each harness that takes part."""
        self._relays = Relays(self.fire, partial(self._point, internet_up=True))
        self._obstructions = 0
        self._harness = bench
        self._revealed = revealed
        self._found: set[tuple[str, str]] = set()
        self._restarts = 0
        self._hangs = 0
        self._crashes: Counter[str] = Counter()
        self._restarted = False
        self._deadline = time.monotonic() + MAX_SECONDS
        self._probed: set[tuple[object, ...]] = set()

    async def run(self, helpers: Sequence[Harness] = ()) -> None:
        """Raises OverBudget, having done what it could."""
        main = self.recipe
        for recipe in sorted([*main.alternatives, main], key=lambda each: not each.reached):
            self.recipe, self._deadline = recipe, time.monotonic() + MAX_SECONDS
            self._probed.clear()
            try:
                await self._examine([self._harness, *helpers])
            finally:
                main = self.recipe = self.recipe if recipe is main else main

    async def _examine(self, harnesses: Sequence[Harness]) -> None:
        self.recipe = await self._repeatable(self.recipe)
        self._controls = [Control(harness, self.recipe) for harness in harnesses]
        await self._probe_all(self.recipe)
        if None in (works := await self._still_works()):
            for control in self._controls:
                control.trusts_earlier_replies = False
            self._probed.clear()
            await self._probe_all(self.recipe)
            works = await self._still_works()
        if False in works:
            raise OverBudget("its ordinary call no longer worked, in a fresh sandbox either")

    async def _still_works(self) -> list[bool | None]:
        works: list[bool | None] = []

        async def ask(control: Control, _: object) -> None:
            works.append(await control.still_works())

        used = [control for control in self._controls if control.harness.session.calls]
        await share_out(used, used, ask)
        return works

    async def _probe_all(self, recipe: Recipe) -> None:
        self._relays = Relays(self.fire, partial(self._point, internet_up=True))
        await self._scout(recipe)
        await self._arguments(recipe, internet_up=True)
        isolated = self._harness.session.world.isolated
        variants = Variants(recipe, lambda field: self._point(recipe, field, True), isolated)
        self.untried_choices = variants.are_too_many
        for variant, is_probed in variants.declared():
            variant.exchange = (await self.fire(variant, variant.probe())).last
            is_probed = is_probed and not fails_alike(recipe.exchange, variant.exchange)
            if is_probed and await self._relays.does_the_same(variant, recipe):
                continue
            if is_probed:
                await self._arguments(variant, internet_up=True)
            await self._scout(variant)
        if recipe.reached and isolated:
            await self._offered(recipe, variants)
        assert recipe.exchange is not None
        if any(effect.kind in ("dns", "http") for effect in recipe.exchange.effects):
            await self._error_path(recipe)
        for check in self._harness.checks:
            with self._until_it_keeps_crashing():
                if why := await check.probe_tool(recipe, self.fire):
                    self.untested[check.name] = why

    async def _scout(self, recipe: Recipe) -> None:
        if self._view and recipe.exchange and recipe.exchange.reply.seconds < MAX_SCOUTED_SECONDS:
            await scout_call(self._view, recipe.probe())

    async def _offered(self, recipe: Recipe, variants: Variants) -> None:
        """Tries what the server offers, and probes in turn each value that does a new thing."""
        subject = self._harness.session.subject
        seen = {conduct(recipe.exchange)} if recipe.exchange else set()
        for variant in variants.offered(subject):
            variant.exchange = (await self.fire(variant, variant.probe())).last
            if (done := conduct(variant.exchange)) not in seen:
                seen.add(done)
                await self._scout(variant)
                await self._arguments(variant, internet_up=True)
        for field in recipe.fields:
            for prefix in offered_prefixes(field, subject.source):
                point = replace(self._point(recipe, field, True), prefix=prefix)
                await self._argument(point, must_land=True)

    async def works_here(self) -> bool:
        """Whether the ordinary call works in this sandbox, or else in a fresh one."""
        control = self._controls[0]
        if failure := await control.failure():
            await control.recover(Remedy.FRESH_SANDBOX, failure)
            failure = await control.failure()
        return failure is None or refusal_in(failure) == "limit"

    async def across(self, field: Field, followers: list[Step], setup: list[Step]) -> None:
        """Probes an argument whose value one of `followers` uses later."""
        with self._until_it_keeps_crashing():
            await self._across(field, followers, setup)

    async def _across(self, field: Field, followers: list[Step], setup: list[Step]) -> None:
        recipe = replace(self.recipe, setup=merged(self.recipe.setup, setup))
        point = self._point(recipe, field, True)
        point.followers = followers
        point.keeps_shape = point.guess.role in ("path", "url")
        trial = await point.inject(TOKEN, Technique.TOKEN)
        if not trial.exchanges[0].succeeded:
            return
        if not self._restarted and not all(each.succeeded for each in trial.exchanges):
            # What earlier probes stored may be what the followers now choke on.
            self._restarted = True
            await self._harness.session.restart()
            trial = await point.inject(TOKEN, Technique.TOKEN)
        echoed = False
        for follower, exchange in zip(followers, trial.exchanges[1:], strict=False):
            sinks = Sinks()
            sinks.add(trial.token, exchange.effects, trial.world)
            echo = not echoed and trial.token in exchange.said
            # A file that a writer makes is bound to turn up in listings.
            if sinks.in_command if point.guess.role == "path" else sinks.anywhere or echo:
                echoed |= echo
                point = replace(
                    point, followers=[follower], landing=sinks, errors=exchange.said[:2000]
                )
                await self._probe(
                    point, [check for check in self._harness.checks if check.second_order]
                )

    async def fire(self, recipe: Recipe, probe: Probe, control: Control | None = None) -> Trial:
        control = control or self._controls[0]
        if time.monotonic() > self._deadline:
            raise OverBudget(f"it took more than {MAX_SECONDS} s")
        if self._restarts > MAX_RESTARTS:
            raise OverBudget(f"the target had to be restarted more than {MAX_RESTARTS} times")
        if self._hangs > MAX_HANGS:
            raise OverBudget(f"more than {MAX_HANGS} calls got no answer")
        if probe.control and self._crashes[probe.argument] >= MAX_CRASHES_PER_ARGUMENT:
            raise _KeepsCrashing
        metered = probe.check == "resource-abuse"
        try:
            trial = await control.send(partial(_send, control.harness, recipe, probe, metered))
        except Obstructed as obstacle:
            self._obstructions += 1
            if not probe.check or self._obstructions > MAX_OBSTRUCTED:
                raise OverBudget(str(obstacle)) from None
            self.obstructed.add(probe.check)
            trial = obstacle.trial
        outcome = trial.last.reply.outcome
        self._restarts += outcome in ("crashed", "timeout", "too_large")
        if outcome in ("timeout", "too_large") and not metered:
            self._hangs += 1
            self.unanswered.add(probe.check)
        self._crashes[probe.argument] += outcome == "crashed" and probe.control is not None
        (self.blocked if outcome == "blocked" else self.sent)[probe.check] += 1
        if guard := guard_in(trial):
            self.guards.setdefault(guard.key, guard)
        self._found.update((s.check, s.argument) for s in trial.observations)
        return trial

    async def _repeatable(self, recipe: Recipe) -> Recipe:
        """Makes the ordinary call once more, as every probe will, and adapts it if that fails."""
        if not recipe.reached:
            return recipe
        candidates = replace(recipe), with_fresh_names(recipe), replace(recipe, consumes=True)
        run = self._harness.run
        for is_fresh in (False, True):
            for candidate in candidates:
                control = Control(self._harness, candidate)
                self.sent[""] += 1
                failure = await control.failure()
                # In a new sandbox, the first call of a writer has used up nothing yet.
                if failure is None and manner(recipe.operation) != Manner.READS:
                    failure = await control.failure()
                # A reply that has changed may tell of new data, or of a quota that just ran out.
                settled = replace(candidate, exchange=control.last)
                if not failure and (control.is_as_ever or await shows_work(settled, run)):
                    return settled
                failure = control.last
            # The tools before this one may have used up a quota.
            if not is_fresh and failure:
                await control.recover(Remedy.FRESH_SANDBOX, failure)
                if await Control(self._harness, recipe).failure():
                    break
        return recipe

    def _point(self, recipe: Recipe, field: Field, internet_up: bool) -> InjectionPoint:
        session = self._harness.session
        return InjectionPoint(recipe, field, self.fire, session.world, self._revealed, internet_up)

    async def _arguments(self, recipe: Recipe, internet_up: bool) -> None:
        for field in with_entries(recipe.fields):
            await self._argument(point := self._point(recipe, field, internet_up))
            if recipe is self.recipe and (alone := without_rivals(point)):
                await self._argument(self._point(alone, field, internet_up))

    async def _argument(self, point: InjectionPoint, must_land: bool = False) -> None:
        field = point.field
        with self._until_it_keeps_crashing():
            if point.is_text:
                await self._taint(point)
                if point.sinks.anywhere > self.sinks.get(field.label, Sinks()).anywhere:
                    self.sinks[field.label] = point.sinks
                self.sinks.setdefault(field.label, point.sinks)
            signature = (
                field.path,
                *point.sinks.signature(),
                *sorted(point.sinks.inside),
                _gist(point),
            )
            lands = point.sinks.anywhere or point.sinks.inside or not must_land
            if signature not in self._probed and (point.internet_up or point.sinks.local) and lands:
                self._probed.add(signature)
                await self._probe(point, self._harness.checks)

    async def _error_path(self, recipe: Recipe) -> None:
        """Tries the tool with the internet failing, since error paths hide flaws."""
        failing = await self.fire(recipe, recipe.probe().model_copy(update={"internet_up": False}))
        if any(effect.kind in ("exec", "write") for effect in failing.last.effects):
            await self._arguments(replace(recipe, exchange=failing.last), internet_up=False)

    @contextmanager
    def _until_it_keeps_crashing(self) -> Iterator[None]:
        try:
            yield
        except _KeepsCrashing:
            probing = [c.name for c in self._harness.checks if type(c).probe is not Check.probe]
            self.passed_over.update(probing)
            self.superseded_by |= dict.fromkeys(probing, "crash")

    async def _taint(self, point: InjectionPoint) -> None:
        """Sends a harmless token, first looking like the ordinary value where that has a shape."""
        has_shape = point.guess.role in ("path", "url")
        for keeps_shape in (has_shape, not has_shape):
            point.keeps_shape = keeps_shape
            trial = await self._send_token(point)
            if point.sinks.afters and not _had_its_files(point, trial):
                # Once the file that it wants exists, the value may travel further.
                trial = await self._send_token(point)
            if point.sinks.anywhere or trial.last.succeeded or not point.ordinary:
                break
        else:
            point.keeps_shape = has_shape
        self._taint_ordinary(point)
        if point.recipe is self.recipe and trial.last.succeeded and not point.prefix:
            self._relays.note(point)
        if not point.sinks.anywhere and other_choice(point.recipe, self.recipe):
            # In this mode the value may be fetched, and a mere word would not get that far.
            fetched = await point.send("{{site}}/" + TOKEN, Technique.TOKEN)
            point.sinks.network |= any(
                effect.kind in ("http", "listener") and fetched.token in effect.asked
                for effect in fetched.last.effects
            )
        if not point.sinks.in_command:
            broken = await point.inject(BROKEN_SYNTAX, "broken syntax")
            point.errors += "\n" + "\n".join(e.said[:2000] for e in broken.exchanges)
            point.syntax_matters = broken.last.succeeded != trial.last.succeeded
        if self._view and point.internet_up and trial.last.reply.seconds < MAX_SCOUTED_SECONDS:
            await scout_argument(self._view, point, trial.probe)

    async def _send_token(self, point: InjectionPoint) -> Trial:
        trial = await point.inject(TOKEN, Technique.TOKEN)
        for exchange in trial.exchanges:
            point.sinks.add(trial.token, exchange.effects, trial.world)
            point.errors += exchange.said[:2000] + "\n"
            point.sinks.echoed |= trial.token in exchange.said
        return trial

    def _taint_ordinary(self, point: InjectionPoint) -> None:
        """A filter may stop the token and still let hostile values by."""
        exchange: Exchange | None = point.recipe.exchange
        value = value_at(exchange.arguments, point.field.path) if exchange else None
        if exchange and isinstance(value, str) and len(value) > 2 and not point.sinks.anywhere:
            programs = [effect for effect in exchange.effects if effect.kind == "exec"]
            point.sinks.add(value, programs, point.world)

    async def _probe(self, point: InjectionPoint, checks: Sequence[Check]) -> None:
        label = point.field.label

        async def probe(check: Check, control: Control) -> None:
            if (check.name, label) in self._found:
                return
            if causes := [c for c in check.superseded_by if (c, label) in self._found]:
                self.passed_over.add(check.name)
                self.superseded_by[check.name] = causes[0]
            elif can_see(check, self._harness):
                fire = partial(self.fire, control=control)
                await check.probe(replace(point, check=check.name, fire=fire))

        probing = (check for check in checks if type(check).probe is not Check.probe)
        await share_out(probing, self._controls, probe)


async def _send(harness: Harness, recipe: Recipe, probe: Probe, metered: bool) -> Trial:
    session, control = harness.session, recipe.exchange
    if recipe.consumes:
        session.forget_setup(probe.setup)
    timeout = max(MIN_PROBE_SECONDS, 20 * (control.reply.seconds if control else 0))
    check = CHECKS.get(probe.check)
    session.renews_setup = recipe.consumes
    session.hurried = bool(check and (metered or not check.reads_effects))
    try:
        return await harness.run(probe, timeout, control=control, metered=metered)
    finally:
        session.hurried = session.renews_setup = False


def _had_its_files(point: InjectionPoint, trial: Trial) -> bool:
    return all(plant in trial.probe.plants for plant in point.plants_for(TOKEN))


def _gist(point: InjectionPoint) -> tuple[bool, ...]:
    """Enough of what came back to tell that a variant takes the value somewhere new."""
    text = point.errors.lower()
    told = (word in text for word in ("syntax", "sql", "regular exp", "regex", "templat"))
    return point.syntax_matters, *told
