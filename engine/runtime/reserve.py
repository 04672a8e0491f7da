"""A sandbox that boots ahead while a core is idle, for whichever session next needs one."""

import asyncio
import time
from collections.abc import Sequence

from mcp_assay.engine.runtime.boot import Boot
from mcp_assay.engine.runtime.context import AuditContext
from mcp_assay.engine.runtime.session import Session

_LOOK_EVERY = 0.2
_IDLE_CORES = 0.7


class Reserve:
    def __init__(self, subject: AuditContext, spares: Sequence[Session] = ()) -> None:
        """Without a first spare, it stays empty."""
        self.is_kept = bool(spares)
        self._subject = subject
        self._spare = spares[0] if spares else Session(subject)
        self._refilling: asyncio.Task[None] | None = None

    @property
    def is_ready(self) -> bool:
        boot = self._spare.boot
        return boot is not None and boot.is_up and boot.is_usable

    def new_session(self) -> Session:
        session = Session(self._subject)
        session.take_boot = self.take
        return session

    def take(self, anew: bool) -> Boot | None:
        boot = self._spare.boot
        if boot is None or not boot.is_usable or (anew and boot.is_up):
            return None
        self._spare.boot = None
        return boot

    def keep_filled(self) -> None:
        if self.is_kept:
            self._refilling = asyncio.create_task(self._refill())

    async def close(self) -> None:
        if self._refilling:
            self._refilling.cancel()
            await asyncio.gather(self._refilling, return_exceptions=True)
        await self._spare.close()

    async def _refill(self) -> None:
        while True:
            idle, boot = await idle_cores(_LOOK_EVERY), self._spare.boot
            if boot and boot.is_outdated:
                await self._spare.close()
            if idle >= _IDLE_CORES:
                self._spare.start_soon()


async def idle_cores(seconds: float) -> float:
    """Of this machine, over the next so many seconds."""
    import psutil

    idle, began = psutil.cpu_times().idle, time.monotonic()
    await asyncio.sleep(seconds)
    return (psutil.cpu_times().idle - idle) / (time.monotonic() - began)
