"""Getting an old release to start when today's dependencies have left it behind.

A new install is started once on trial. What that shows is kept, so later audits start at once.
"""

import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Literal, NamedTuple

from mcp_assay.adapters.prepare.arguments import with_arguments
from mcp_assay.adapters.prepare.cache import PackageCache, digest_of
from mcp_assay.adapters.prepare.registry import RegistryPackage
from mcp_assay.adapters.prepared import Prepared
from mcp_assay.engine.errors import PrepareError
from mcp_assay.engine.launch import NpmLaunch, PythonLaunch, npm_spec, python_spec
from mcp_assay.engine.model import TargetInfo
from mcp_assay.engine.ports.sandbox import Progress, Sandbox
from mcp_assay.engine.request import TargetRequest

Health = Literal["sound", "broken", "empty_schemas", "slow", "unknown"]
"""`broken` looks like a dependency's doing; `unknown` is any other refusal to start."""
Trial = Callable[[Prepared], Awaitable[Health]]

_NPM_PINS = (["zod@3"],)
_PYTHON_PINS = (["mcp<2"], ["mcp<2", "pydantic<2.12"])
_DATE_FLAGS = {"--before", "--exclude-newer"}
_SYMPTOMS = {"broken": "did not start", "empty_schemas": "listed empty schemas"}


class Remedy(NamedTuple):
    symptom: str = ""
    """Empty for a release that is audited as it is."""
    before: str = ""
    pins: tuple[str, ...] = ()

    def note(self) -> str:
        used = f"those published before {self.before}" if self.before else " and ".join(self.pins)
        return (
            f"With today's dependencies this release {_SYMPTOMS[self.symptom]}, so it was audited"
            f" with {used}. The pinned command has them."
        )


class OldRelease:
    def __init__(
        self,
        launch: NpmLaunch | PythonLaunch,
        request: TargetRequest,
        sandbox: Sandbox,
        cache: Path,
        progress: Progress,
    ) -> None:
        self._launch = launch
        self._request = request
        self._sandbox = sandbox
        self._folder = cache
        self._progress = progress

    async def prepare(self, info: TargetInfo, trial: Trial) -> Prepared:
        current = await self._prepared(self._launch, info)
        if _DATE_FLAGS.intersection(dict(self._launch.options)):
            return current
        cache, found = PackageCache(self._folder), current.info
        for_all = digest_of("remedy", found.digest)
        # A start that failed for some other reason says nothing about another line.
        for_line = digest_of(for_all, current.argv, sorted({*current.env, *self._request.secrets}))
        remedy = _read(cache.recall(for_all) or cache.recall(for_line))
        if remedy is None:
            health = await trial(current)
            remedy = await self._search(health, found, trial) if health in _SYMPTOMS else Remedy()
            settled = health == "sound" or (remedy and remedy.symptom)
            if remedy is not None and health != "slow":
                with suppress(OSError):
                    cache.point(for_all if settled else for_line, json.dumps(remedy))
        if not remedy or not remedy.symptom:
            return current
        mended = await self._prepared(self._mended(remedy, found.version), info)
        return replace(mended, notes=[remedy.note(), *mended.notes])

    async def _search(self, health: Health, found: TargetInfo, trial: Trial) -> Remedy | None:
        """None if an install failed or a start timed out, which may go better another time."""
        self._progress(f"It {_SYMPTOMS[health]}; trying older dependencies")
        outcome: Remedy | None = Remedy()
        async for remedy in self._remedies(health, found.version):
            try:
                mended = await self._prepared(self._mended(remedy, found.version), found)
            except PrepareError:
                outcome = None
                continue
            # One that now gets as far as asking for a token has been mended too.
            if (now := await trial(mended)) == "sound" or (health, now) == ("broken", "unknown"):
                return remedy
            outcome = None if now == "slow" else outcome
        return outcome

    async def _remedies(self, symptom: str, version: str) -> AsyncIterator[Remedy]:
        with suppress(PrepareError, OSError, ValueError, OverflowError):
            times = await self._package(self._launch).release_times(version)
            # A release often comes out minutes before the packages that were made with it.
            yield Remedy(symptom, str(date.fromisoformat(max(times)) + timedelta(days=2)))
        for pins in _NPM_PINS if isinstance(self._launch, NpmLaunch) else _PYTHON_PINS:
            yield Remedy(symptom, pins=tuple(pins))

    def _mended(self, remedy: Remedy, version: str) -> NpmLaunch | PythonLaunch:
        """The same release of the server, whatever range the line gave."""
        launch = self._launch
        flag = "--before" if isinstance(launch, NpmLaunch) else "--exclude-newer"
        options = (*launch.options, *([(flag, remedy.before)] if remedy.before else []))
        if isinstance(launch, NpmLaunch):
            own = launch.server_package
            exact = f"{launch.server}@{version}" if npm_spec(own) else own
            others = [spec for spec in launch.packages if spec != own]
            return replace(launch, packages=(exact, *others, *remedy.pins), options=options)
        parts = python_spec(launch.requirement)
        return replace(
            launch,
            requirement=f"{parts[0]}{parts[1]}=={version}" if parts else launch.requirement,
            extra_requirements=(*launch.extra_requirements, *remedy.pins),
            options=options,
        )

    def _package(self, launch: NpmLaunch | PythonLaunch) -> RegistryPackage:
        return RegistryPackage(launch, self._request, self._sandbox, self._folder)

    async def _prepared(self, launch: NpmLaunch | PythonLaunch, info: TargetInfo) -> Prepared:
        program = await self._package(launch).prepare(info, self._progress)
        return with_arguments(program, launch.args, self._request)


def _read(text: str) -> Remedy | None:
    try:
        symptom, before, pins = json.loads(text)
        known = symptom in ("", *_SYMPTOMS) and re.fullmatch(r"[\d-]*", before)
        return Remedy(symptom, before, tuple(pins)) if known else None
    except (ValueError, TypeError):
        return None
