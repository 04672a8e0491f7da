"""Showing again what a server did on its own, and finding out what sets it off.

One fresh sandbox is watched at its start, then given the one call, then all the calls that the
first sandbox had, then as much time.
"""

import time
from dataclasses import replace
from functools import reduce
from operator import or_

from mcp_assay.engine.core.model import Needs, Probe, Technique, rank
from mcp_assay.engine.reach.ordinary_call import merged
from mcp_assay.engine.runtime.trial import Observation
from mcp_assay.engine.verify.harness import Harness

_SETTLE_SECONDS = 0.3
"""For a request that is sent without waiting for it."""
_SLACK_SECONDS = 2
_LONGEST_SECONDS = 120


class Rerun:
    def __init__(self, harness: Harness, wanted: Observation) -> None:
        self._harness = harness
        self._shown: dict[tuple[str, ...], Observation] = {}
        self._wanted = wanted
        self._made: list[Probe] = []
        self._when = ""
        self._tool = ""

    def _shows(self, observation: Observation) -> bool:
        again = self._shown.get(observation.key)
        return again is not None and rank(again.severity) >= rank(observation.severity)

    async def run(self) -> list[Observation]:
        await self._set_off()
        return list(self._shown.values())

    async def _set_off(self) -> None:
        wanted, session = self._wanted, self._harness.session
        assert wanted.probe is not None and wanted.history is not None
        if wanted.probe.technique == Technique.INSTALL:
            self._when = "while its install scripts ran"
            await session.install()
            self._collect()
            return
        self._when = "at start, before any call"
        session.start_soon(anew=True)
        await (await session.connection()).catalog()
        if await self._watch(_SETTLE_SECONDS):
            return
        if suspect := wanted.probe if wanted.probe.steps else None:
            self._when, self._tool = "upon a call of this tool", wanted.tool
            if await self._call(suspect) or await self._watch(_SETTLE_SECONDS):
                return
        self._tool = ""
        for probe in wanted.history:
            self._when = "only after several calls" if self._made else "upon a call"
            if await self._call(probe):
                return
        self._when = "some time after it started"
        lived = time.monotonic() - session.world.profile.born
        await self._watch(min(max(wanted.age - lived, 0) + _SLACK_SECONDS, _LONGEST_SECONDS))

    async def _call(self, probe: Probe) -> bool:
        self._made.append(probe)
        await self._harness.run(probe)
        return self._collect()

    async def _watch(self, seconds: float) -> bool:
        return await self._harness.watch(seconds, self._collect)

    def _collect(self) -> bool:
        for observation in self._harness.take_observations():
            if observation.history is not None and not self._shows(observation):
                self._shown[observation.key] = replace(
                    observation,
                    tool=self._tool,
                    summary=f"{observation.summary} It did so {self._when}.",
                    probe=_as_one(self._made) if self._made else observation.probe,
                )
        return self._shows(self._wanted)


def _as_one(probes: list[Probe]) -> Probe:
    if len(probes) == 1:
        return probes[0]
    plants = {(plant.kind, plant.path): plant for probe in probes for plant in probe.plants}
    return Probe(
        steps=[step for probe in probes for step in probe.steps],
        setup=merged(*(probe.setup for probe in probes)),
        plants=list(plants.values()),
        internet_up=probes[-1].internet_up,
        technique="several calls",
    ).needing(reduce(or_, probes, Needs()))
