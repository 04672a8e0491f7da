"""One start of the target, in a sandbox that is furnished with what the audit knows it to need."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from mcp_assay.engine.core.effects import Effect
from mcp_assay.engine.core.errors import StartError
from mcp_assay.engine.core.model import AT_START, Needs
from mcp_assay.engine.ports.target import Connection, Furnishing, Relaunch, Site
from mcp_assay.engine.runtime.api_replies import replies_for
from mcp_assay.engine.runtime.backends import want_backends
from mcp_assay.engine.runtime.context import AuditContext
from mcp_assay.engine.runtime.fixtures import Fixtures
from mcp_assay.engine.runtime.profile import TargetProfile

START_SECONDS = 1.0
"""What a server does unasked within this time counts as part of its start."""
_START_ROUNDS = 4


class Boot:
    def __init__(
        self,
        subject: AuditContext,
        hooks: Sequence[str] = (),
        relaunch: Callable[[Site], Relaunch | None] = lambda site: None,
    ) -> None:
        self.world: Fixtures | None = None
        self.launched = asyncio.Event()
        """Set once the target needs no more of us to boot, or has failed."""
        self.is_up = False
        self.start_effects: list[Effect] | None = None
        """Kept apart from later ones, if it has waited to be used for longer than a start lasts."""
        self._subject = subject
        self._hooks = hooks
        self._relaunch = relaunch
        self._needs: Needs | None = None
        self._wanted = asyncio.Event()
        self._starting: asyncio.Task[Connection] | None = None

    @property
    def is_outdated(self) -> bool:
        return self._needs not in (None, self._subject.needs)

    @property
    def is_usable(self) -> bool:
        has_failed = self._starting is not None and self._starting.done() and not self.is_up
        return not (has_failed or self.is_outdated)

    def begin(self) -> asyncio.Task[Connection]:
        if self._starting is None:
            self._starting = asyncio.create_task(self._start_and_wait())
            self._starting.add_done_callback(lambda _: self.launched.set())
        return self._starting

    async def connection(self) -> Connection:
        self._wanted.set()
        connection = await self.begin()
        if self.start_effects is not None and not (await connection.usage()).waits:
            # Some servers end when they are left alone, and that is no crash.
            await connection.close()
            self.start_effects = None
            return await self._start()
        return connection

    async def abandon(self) -> None:
        starting = self.begin()
        starting.cancel()
        (unused,) = await asyncio.gather(starting, return_exceptions=True)
        if not isinstance(unused, BaseException):
            await unused.close()

    def furnish(self, site: Site) -> Furnishing:
        subject, target = self._subject, self._subject.target
        self._needs = needs = subject.needs
        self.world = world = Fixtures(
            site,
            [*subject.options.canary_env, *needs.canary_env],
            subject.isolated,
            target.execution.traced,
            needs.canary_shapes,
        )
        world.backends = list(needs.backends)
        name = f"{target.info.server} {target.info.name}"
        world.profile = TargetProfile(
            name, lambda: subject.operations.values(), settings=lambda: subject.source.settings()
        )
        return replace(
            world.furnishing(needs.stand_ins),
            on_launch=self.launched.set,
            replies=replies_for(AT_START, None, subject, world.fresh_names()),
            hooks=self._hooks,
            relaunch=self._relaunch(site),
            backends=world.backends if subject.isolated else None,
            database_canary=world.database_secret,
        )

    async def _start_and_wait(self) -> Connection:
        connection = await self._start()
        self.is_up = True
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(START_SECONDS):
                    await self._wanted.wait()
            if not self._wanted.is_set():
                self.start_effects = await connection.effects()
        except BaseException:
            await connection.close()
            raise
        return connection

    async def _start(self) -> Connection:
        subject = self._subject
        is_first = not subject.operations
        for _ in range(_START_ROUNDS):
            had = subject.needs  # Another session may be finding out the same.
            try:
                return await self._start_with_backends()
            except StartError as error:
                world = self.world
                shapes = world.shapes_asked(error.stderr) if world and error.stderr else []
                wanted = Needs(stand_ins=list(error.missing_programs), canary_shapes=shapes)
                if had | wanted == had or not is_first:
                    raise
                subject.needs |= wanted
        return await self._start_with_backends()

    async def _start_with_backends(self) -> Connection:
        while True:
            try:
                return await self._subject.target.start(self.furnish)
            except StartError as error:
                had = self.world.backends if self.world else ()
                if not set(want_backends(self._subject, error.backends)) - set(had):
                    raise
