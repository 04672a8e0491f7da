"""Runs an audit's tasks, on more sandboxes when they are slow, and hands them on in batches."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass

from mcp_assay.engine.checks.check import Check
from mcp_assay.engine.core.model import Unit
from mcp_assay.engine.core.text import one_line
from mcp_assay.engine.runtime.reserve import Reserve
from mcp_assay.engine.runtime.session import Session
from mcp_assay.engine.runtime.trial import Observation
from mcp_assay.engine.verify.harness import Harness, Observer
from mcp_assay.engine.verify.verifier import Verifier

MAX_LANES = 3
NEW_LANE_AFTER_SECONDS = 1.5
COMMIT_EVERY_SECONDS = 0.2
CONFIRM_EVERY_SECONDS = 3.0
"""A lane waits while its batch is confirmed, unless there are cores to spare."""


@dataclass(frozen=True)
class Task:
    """`run` fills in its unit. What the checks see in its harness is confirmed and added."""

    name: str
    run: Callable[[Harness, Unit], Awaitable[None]]


class Scheduler:
    def __init__(
        self,
        first: Session,
        checks: Sequence[Check],
        observers: Sequence[Observer],
        verifier: Verifier,
        on_batch: Callable[[list[Unit], list[Observation]], Awaitable[None]],
        spares: Sequence[Session] = (),
    ) -> None:
        self._subject = first.subject
        self._checks = checks
        self._observers = observers
        self._verifier = verifier
        self._on_batch = on_batch
        self.reserve = Reserve(first.subject, spares)
        self.harnesses = [self.new_harness(first)]
        self._units: list[Unit] = []
        self._observations: list[Observation] = []
        self._committed_at = time.monotonic()
        self._committing = asyncio.Lock()
        self._confirming: asyncio.Task[None] | None = None

    @property
    def first(self) -> Harness:
        return self.harnesses[0]

    def add(self, sightings: Iterable[Observation]) -> None:
        self._observations += sightings

    def new_harness(self, session: Session | None = None) -> Harness:
        session = session or self.reserve.new_session()
        return Harness(self._subject, self._checks, self._observers, session)

    def add_lane(self) -> Harness | None:
        # Outside an offline sandbox, two copies of the target would share real state.
        if not self._subject.isolated or len(self.harnesses) >= MAX_LANES:
            return None
        harness = self.new_harness()
        self.harnesses.append(harness)
        harness.session.start_soon()
        return harness

    async def run(self, tasks: list[Task]) -> None:
        queue = deque(tasks)
        running = [asyncio.create_task(self._work(harness, queue)) for harness in self.harnesses]
        try:
            while pending := [lane for lane in running if not lane.done()]:
                done, _ = await asyncio.wait(
                    pending, timeout=NEW_LANE_AFTER_SECONDS, return_when=asyncio.FIRST_EXCEPTION
                )
                for lane in done:
                    lane.result()
                # While every core is busy, no spare boots, and one more lane would gain nothing.
                has_room = self.reserve.is_ready or not self.reserve.is_kept
                if queue and has_room and (harness := self.add_lane()):
                    running.append(asyncio.create_task(self._work(harness, queue)))
        finally:
            for lane in running:
                lane.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def drain(self) -> None:
        await asyncio.gather(*(harness.session.drain() for harness in self.harnesses))

    async def close(self) -> None:
        await asyncio.gather(*(harness.session.close() for harness in self.harnesses))
        for harness in self.harnesses:
            self.add(harness.take_observations())

    async def stop(self) -> None:
        """Ends what runs beside the lanes."""
        if self._confirming:
            self._confirming.cancel()
            await asyncio.gather(self._confirming, return_exceptions=True)
        await self.reserve.close()

    async def _work(self, harness: Harness, queue: deque[Task]) -> None:
        while queue:
            task = queue.popleft()
            unit = Unit(name=one_line(task.name, 2000))
            await task.run(harness, unit)
            unit.calls += harness.take_calls()
            self._units.append(unit)
            self.add(harness.take_observations())
            self._observations = self._verifier.new(self._observations)
            await self._commit_if_due()

    async def _commit_if_due(self) -> None:
        spacing = CONFIRM_EVERY_SECONDS if self._observations else COMMIT_EVERY_SECONDS
        if self._confirming and not self._confirming.done():
            return
        await self._confirmed()
        if time.monotonic() - self._committed_at > spacing and not self._committing.locked():
            if self._observations and self.reserve.is_kept:
                self._confirming = asyncio.create_task(self._commit())
            else:
                await self._commit()

    async def _confirmed(self) -> None:
        """Raises what went wrong beside the lanes."""
        if self._confirming:
            await self._confirming

    async def commit(self) -> None:
        await self._confirmed()
        await self._commit()

    async def _commit(self) -> None:
        async with self._committing:
            if self._units:
                batch = self._units, self._verifier.new(self._observations)
                self._units, self._observations = [], []
                await self._on_batch(*batch)
                self._committed_at = time.monotonic()
