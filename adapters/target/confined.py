"""A prepared stdio server, started in a fresh sandbox each time."""

import posixpath
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from mcp_assay.adapters.backends.backed import Backed
from mcp_assay.adapters.backends.provider import Provider
from mcp_assay.adapters.hook.loading import hook_seeds, hooked
from mcp_assay.adapters.internet.authority import Authority
from mcp_assay.adapters.internet.standin import Internet
from mcp_assay.adapters.internet.trust import trust_seeds, trusting
from mcp_assay.adapters.prepare.prepared import Prepared
from mcp_assay.adapters.source.own_code import own_code
from mcp_assay.adapters.target import install, services
from mcp_assay.adapters.target.build_advice import with_build_command
from mcp_assay.adapters.target.connection import StdioConnection
from mcp_assay.adapters.target.listener import HOSTS, Listener, listener_port
from mcp_assay.adapters.target.protocol.client import Client
from mcp_assay.adapters.target.protocol.sandboxes import EraSandboxes
from mcp_assay.adapters.target.stdio_target import StdioTarget
from mcp_assay.engine.core.errors import StartError
from mcp_assay.engine.ports.sandbox import (
    FIRST_BIN,
    HOME,
    PLANTED_BIN,
    Confined,
    Progress,
    Sandbox,
    SandboxSpec,
    Seed,
)
from mcp_assay.engine.ports.target import Connection, Furnishing, Installation, Site
from mcp_assay.engine.targets.request import TargetRequest

_BASE_ENV = {
    "HOME": HOME,
    "LANG": "C.UTF-8",
    "TZ": "UTC",  # Without it, ICU opens every file of the time zone database.
    "PATH": "/usr/local/bin:/usr/bin:/bin",
    "TMPDIR": "/tmp",
    "USER": posixpath.basename(HOME),
}
_NO_IDLE_COLLECTOR = "--no-memory-reducer"
"""V8 would keep a timer on the main thread for it, which looks like work that is still to come."""
_HOST = re.compile(r"(?:^|[=@, ]|//)((?:[a-z0-9-]{1,63}\.){1,8}[a-z0-9]{1,24})(?=$|[:/,?])")


class ConfinedTarget(StdioTarget):
    def __init__(
        self,
        request: TargetRequest,
        sandbox: Sandbox,
        prepared: Prepared,
        cache: Path,
        progress: Progress = lambda step: None,
    ) -> None:
        self._sandbox = sandbox
        self._prepared = prepared
        self.own_code = own_code(prepared)
        self.package_folders = [mount.host for mount in prepared.mounts if mount.mode == "package"]
        execution = sandbox.execution.model_copy(
            update={
                "network": request.network or sandbox.execution.network,
                "mounts": [mount.host for mount in prepared.mounts if mount.mode == "data"],
                "stand_in_directories": prepared.stand_in_roots,
            }
        )
        super().__init__(request, prepared.info, execution, prepared.notes)
        offline = not execution.network
        self._authority = authority = Authority(cache) if offline else None
        self._trust = trust_seeds(authority.certificate, prepared.mounts) if authority else []
        self._backends = authority and Provider(request, sandbox, cache, authority, progress)
        self.lacking_backends = self._backends.lacking if self._backends else {}
        self.has_install_scripts = offline and bool(prepared.scripted)
        if prepared.scripted and not offline:
            self.notes.append("Install scripts are watched only offline, so they were left out.")

    async def start(self, furnish: Callable[[Site], Furnishing]) -> Connection:
        if self.execution.network:
            return await self._start_one(furnish)
        sandboxes = EraSandboxes(self._start_one, furnish, self._eras)
        try:
            await sandboxes.open()
        except StartError as error:
            error.next_step = with_build_command(error.next_step, self._request)
            raise
        return sandboxes

    async def _start_one(
        self, furnish: Callable[[Site], Furnishing], client: Client | None = None
    ) -> StdioConnection:
        connection, program = await self._launch(furnish, lambda spec: spec)
        opening = self._opened(connection, client)
        if not (self._backends and isinstance(program, Backed)):
            return await opening
        try:
            return await program.unless_it_wants_more(opening)
        except StartError as error:
            raise self._backends.explained(error) from None

    async def install(self, furnish: Callable[[Site], Furnishing]) -> Installation:
        folders, path = self._prepared.scripted, self._prepared.env["PATH"]
        connection, program = await self._launch(
            furnish, lambda spec: install.install_spec(spec, folders, path)
        )
        try:
            tally = await install.read_tally(program)
        finally:
            await connection.close()
        return install.installation(tally, await connection.effects(), connection.fault())

    async def _launch(
        self, furnish: Callable[[Site], Furnishing], adapt: Callable[[SandboxSpec], SandboxSpec]
    ) -> tuple[StdioConnection, Confined]:
        request, prepared = self._request, self._prepared
        settings = [*request.command, *request.env.values(), *request.secrets.values()]
        with listener_port(request.network) as port:
            site = Site(
                roots=tuple(prepared.roots),
                stand_in_roots=tuple(prepared.stand_in_roots),
                stand_in_files=tuple(prepared.stand_in_files),
                cwd=prepared.cwd,
                program_paths=tuple(prepared.program_paths),
                listener_port=port,
                variables=(*request.env, *request.secrets),
                named_hosts=tuple(h for text in settings for h in _HOST.findall(text.lower())),
                arguments=tuple(prepared.argv[1:]),
                plain_variables=tuple(request.env.items()),
            )
            furnishing = furnish(site)
            listener = Listener(site.listener_port, furnishing.listener_reply)
            internet = Internet(self._authority, furnishing.replies) if self._authority else None
            spec = adapt(self._spec(furnishing, listener, internet))
            program: Confined
            if self._backends and (names := furnishing.backends) is not None:
                program = await self._backends.start(spec, names, furnishing.database_canary)
            else:
                program = await self._sandbox.start(spec)
        furnishing.on_launch()
        connection = StdioConnection(
            program,
            site,
            listener,
            internet,
            self._redactor,
            request.start_timeout,
            furnishing.hooks,
            furnishing.tokens,
        )
        return connection, program

    def _environment(self, canaries: Mapping[str, str]) -> dict[str, str]:
        request, prepared = self._request, self._prepared
        # The prepare step rewrites the host paths in the operator's plain values.
        plain = {name: prepared.env.get(name, value) for name, value in request.env.items()}
        env = {**_BASE_ENV, **prepared.env, **canaries, **plain, **request.secrets}
        env = trusting(env) if self._authority else env
        folders = [folder for folder in env["PATH"].split(":") if folder not in ("", PLANTED_BIN)]
        return env | {"PATH": ":".join([FIRST_BIN, *folders, PLANTED_BIN])}

    def _spec(
        self, furnishing: Furnishing, listener: Listener, internet: Internet | None
    ) -> SandboxSpec:
        request, prepared = self._request, self._prepared
        argv = prepared.argv
        folders = [Seed(path, "directory") for path in (PLANTED_BIN, *prepared.stand_in_roots)]
        seeds = [HOSTS, *folders, *prepared.seeds, *self._trust, *furnishing.seeds]
        env = self._environment(furnishing.env)
        if (other := furnishing.relaunch) and not self.execution.network:
            argv = [argv[0], *other.arguments]
            env = {k: v for k, v in {**env, **other.variables}.items() if v is not None}
        if posixpath.basename(argv[0]) == "node":
            argv = [argv[0], _NO_IDLE_COLLECTOR, *argv[1:]]
        if furnishing.hooks:
            env = hooked(env)
            seeds += hook_seeds(furnishing.hooks, prepared.mounts, self.own_code)
        if request.services:
            argv = [*services.LAUNCHER, *argv]
            seeds += services.launcher_seeds(
                request.services, request.secrets, request.start_timeout
            )
        return SandboxSpec(
            argv=argv,
            env=env,
            cwd=prepared.cwd,
            mounts=prepared.mounts,
            seeds=seeds,
            services=[*listener.services(), *(internet.services() if internet else ())],
            network=request.network,
            lineage=bool(request.services),
        )
