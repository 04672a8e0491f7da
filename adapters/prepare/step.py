"""The prepare step."""

from pathlib import Path

from mcp_assay.adapters.prepare.arguments import with_arguments
from mcp_assay.adapters.prepare.local import LocalProgram
from mcp_assay.adapters.prepare.settings import without_credentials
from mcp_assay.adapters.prepared import Prepared
from mcp_assay.engine.errors import UsageError
from mcp_assay.engine.launch import ContainerLaunch, Launch, LocalLaunch, parse_launch
from mcp_assay.engine.model import TargetInfo
from mcp_assay.engine.ports.sandbox import Progress, Sandbox
from mcp_assay.engine.request import TargetRequest


def identify(request: TargetRequest) -> TargetInfo:
    """Names the target without installing it. Raises UsageError for what was not granted."""
    if request.url:
        server = without_credentials(request.url).partition("#")[0]
        return TargetInfo(server=server, url=request.url, name=request.name)
    launch = _granted_launch(request)
    if isinstance(launch, LocalLaunch):
        info = LocalProgram(launch, request).info()
    else:
        info = TargetInfo(server=launch.server)
    return info.model_copy(update={"command": list(request.command), "name": request.name})


async def prepare(
    request: TargetRequest, sandbox: Sandbox, cache: Path, progress: Progress
) -> Prepared:
    """The cache keeps the package for as long as the result is referenced."""
    launch = _granted_launch(request)
    if isinstance(launch, ContainerLaunch):
        raise UsageError(
            "A container cannot be started inside the sandbox.",
            "Audit the package or the program that the image runs.",
        )
    info = identify(request)
    if isinstance(launch, LocalLaunch):
        local = LocalProgram(launch, request)
        program = local.prepare(info, sandbox.shares_host_programs)
        return with_arguments(program, local.args, request)
    from mcp_assay.adapters.prepare.registry import RegistryPackage

    program = await RegistryPackage(launch, request, sandbox, cache).prepare(info, progress)
    return with_arguments(program, launch.args, request)


def _granted_launch(request: TargetRequest) -> Launch:
    launch = parse_launch(request.command)
    if request.allowed_paths is None or isinstance(launch, LocalLaunch):
        return launch
    if isinstance(launch, ContainerLaunch) or not launch.plain:
        raise UsageError(
            "URLs, paths, images and installer flags may come only from the operator.",
            "Give a package's name and version, or use `mcp-assay run`.",
        )
    return launch
