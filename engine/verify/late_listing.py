"""Tools that a server lists only after some call, and the call that brings each."""

from collections.abc import Iterable

from mcp_assay.engine.core.model import Probe, Step, Technique
from mcp_assay.engine.ports.target import Operation
from mcp_assay.engine.runtime.fixtures import TOKEN, UNIQUE
from mcp_assay.engine.runtime.session import numbered
from mcp_assay.engine.verify.harness import Harness

MAX_CALLS = 200


async def newly_listed(harness: Harness) -> dict[str, Operation]:
    """Resources come and go with the data, and a tool that a probe has named is ours."""
    session = harness.session
    return {
        op.name: op
        for op in (await (await session.connection()).catalog()).operations
        if op.kind == "tool" and op.name not in session.subject.operations
        if not (TOKEN.search(op.name) or UNIQUE.search(op.name))
    }


async def find_late_tools(used: Iterable[Harness]) -> list[Operation]:
    """Adds them to the audit's operations, each with the calls that make a new sandbox list it."""
    missing: dict[str, Operation] = {}
    made: list[Probe] = []
    for harness in (each for each in used if each.session.is_started):
        subject = harness.session.subject
        missing |= await newly_listed(harness)
        made += harness.session.world.profile.history
    if not made or not (missing or subject.announcers):
        return []
    announcers, subject.announcers = subject.announcers, []
    ordinary = (probe for probe in made if probe.technique == Technique.ORDINARY)
    suspects = {repr(p.steps): p for p in (*announcers, *(ordinary if missing else ()))}
    found: dict[str, Operation] = {}
    # Outside an offline sandbox, two copies of the target would share real state.
    fresh = Harness(subject, ()) if subject.isolated else harness
    fresh.session.take_boot = harness.session.take_boot
    try:
        await fresh.session.close()
        for probe in list(suspects.values())[:MAX_CALLS]:
            await fresh.run(probe)
            for name, operation in (await newly_listed(fresh)).items():
                subject.operations[name] = found[name] = operation
                subject.enabling[name] = _steps(probe, len(subject.enabling))
    finally:
        if fresh is not harness:
            await fresh.session.close()
    subject.announcers = []
    subject.operations |= missing
    return list((missing | found).values())


def _steps(probe: Probe, number: int) -> list[Step]:
    return [*probe.setup, *numbered(probe.steps, f"enable{number}_")]
