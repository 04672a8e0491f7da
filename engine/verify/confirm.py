"""An observation is proven if the ordinary call lacks it and a fresh sandbox shows it again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from mcp_assay.engine.checks.check import Check
from mcp_assay.engine.core.errors import StartError
from mcp_assay.engine.core.model import Probe, Step, Technique, rank
from mcp_assay.engine.reach.ordinary_call import ordinary_plants, recipe_of
from mcp_assay.engine.runtime.context import AuditContext
from mcp_assay.engine.runtime.session import Session, numbered
from mcp_assay.engine.runtime.trial import Exchange, Observation
from mcp_assay.engine.verify.control import Control, Obstructed
from mcp_assay.engine.verify.harness import Harness
from mcp_assay.engine.verify.unprompted import Rerun

LATE_SECONDS = 3.0
"""How long a replay waits for an effect that first came after its reply."""


@dataclass
class Verdicts:
    confirmed: list[Observation] = field(default_factory=list)
    unconfirmed: list[Observation] = field(default_factory=list)
    calls: int = 0


async def confirm(
    subject: AuditContext,
    checks: Sequence[Check],
    sightings: list[Observation],
    unused: Session | None = None,
    *,
    keep_open: bool = False,
    new_session: Callable[[], Session] | None = None,
) -> Verdicts:
    """They share one new sandbox, or `unused`. Any that fails there gets a sandbox to itself."""
    verdicts = Verdicts([each for each in sightings if not _needs_proof(each)])
    pending = {each.key: each for each in sightings if _needs_proof(each)}

    async def attempt(group: list[Observation], session: Session | None, alone: bool) -> None:
        harness = Harness(subject, checks, session=session)
        harness.take_calls()
        try:
            for wanted in group:
                for again in await _reproduce(harness, wanted, alone):
                    first = pending.get(again.key)
                    if first is wanted or (first and rank(again.severity) >= rank(first.severity)):
                        verdicts.confirmed.append(again)
                        del pending[again.key]
        except StartError as error:
            subject.faults.append(f"the target did not start again: {error.cause}")
        finally:
            verdicts.calls += harness.take_calls()
            if alone or session is None or not keep_open:
                await harness.session.close()

    # What a server does on its own must be watched for from the start.
    await attempt([each for each in pending.values() if each.history is None], unused, False)
    while pending:
        worst = max(pending.values(), key=lambda each: rank(each.severity))
        await attempt([worst], new_session() if new_session else None, True)
        verdicts.unconfirmed += filter(None, [pending.pop(worst.key, None)])
    return verdicts


def _needs_proof(observation: Observation) -> bool:
    return bool(observation.probe or observation.auth) and observation.confidence == "proven"


async def _reproduce(harness: Harness, wanted: Observation, alone: bool) -> list[Observation]:
    """All that showed again."""
    if wanted.history is not None:
        return await Rerun(harness, wanted).run()
    if wanted.auth:
        auth = wanted.auth.resting_on(*wanted.auth.admitted)
        await auth.confirm((await harness.session.connection()).door)
        return [] if auth.failures else [wanted]
    assert wanted.probe is not None
    probe = _with_context(wanted.probe, wanted) if alone else wanted.probe
    # The calls that led up to it would use up what a server does only once.
    for each in [wanted.probe] * (probe.setup != wanted.probe.setup) + [probe]:
        if again := await show_again(harness, wanted, each):
            return [again]
    return []


def _with_context(probe: Probe, observation: Observation) -> Probe:
    """With the calls around it, for an effect that needs state or a second tool."""
    if observation.late:
        followers = [
            step for step in observation.followers if "{{token}}" not in repr(step.arguments)
        ]
        return probe.model_copy(update={"steps": [*probe.steps, *followers]})
    if probe.check:
        return probe
    lead_up = [step for step in observation.lead_up if not step.name]
    return probe.model_copy(update={"setup": [*probe.setup, *numbered(lead_up, "before")]})


async def show_again(
    bench: Harness, sighting: Observation, probe: Probe, guard: Control | None = None
) -> Observation | None:
    try:
        await bench.session.connection()
        bench.catch_up()
        if not probe.steps:
            return await _wait_for(bench, sighting, probe.technique == Technique.IDLE)
        control = None
        for step in filter(None, (probe.control, probe.refused)):
            exchange = await _without_effect(bench, sighting, probe, step)
            if exchange is None:
                return None
            control = control or exchange
            bench.session.forget_setup(probe.setup)
        guard = guard or Control(bench, recipe_of(probe, control))
        trial = await guard.send(partial(bench.run, probe, control=control, metered=True))
        again = next((s for s in trial.observations if s.key == sighting.key), None)
        if again is None and (sighting.late or not sighting.tool):
            again = await _wait_for(bench, sighting, sighting.late)
        return replace(again, probe=probe) if again else None
    except Obstructed:
        return None
    except StartError as error:
        bench.session.subject.faults.append(f"the target did not start again: {error.cause}")
        return None


async def _without_effect(
    harness: Harness, observation: Observation, probe: Probe, step: Step
) -> Exchange | None:
    changes: dict[str, object] = {"steps": [step], "control": None, "refused": None}
    if step is probe.control:
        changes |= {"plants": ordinary_plants(probe), "technique": Technique.ORDINARY}
        changes["bad_replies"] = []
    alone = probe.model_copy(update=changes)
    trial = await Control(harness).send(partial(harness.run, alone, metered=True))
    # A finding about the whole tool, such as a leak, needs no hostile input.
    shown = observation.argument and any(s.key == observation.key for s in trial.observations)
    return None if shown else trial.last


async def _wait_for(
    harness: Harness, observation: Observation, may_be_late: bool
) -> Observation | None:
    seconds = max(LATE_SECONDS, harness.session.subject.options.idle) if may_be_late else 0
    await harness.watch(seconds, lambda: harness.seen(observation.key))
    if may_be_late and not harness.seen(observation.key):
        await harness.session.drain()
        harness.catch_up()
    return harness.seen(observation.key)
