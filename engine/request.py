"""A target together with what was granted to it."""

from typing import Literal

from mcp_assay.engine.model import Model


class TargetRequest(Model):
    """Holds secrets and grants, so it is never stored and never built from a stored run alone."""

    command: list[str] = []
    url: str = ""
    name: str = ""
    cwd: str
    """The host folder against which relative paths in `command` are read."""
    env: dict[str, str] = {}
    """Plain values."""
    secrets: dict[str, str] = {}
    """Relayed values, redacted from all that comes back."""
    headers: dict[str, str] = {}
    mounts: list[str] = []
    allowed_paths: list[str] | None = None
    """Host folders that `command` may name. None when the operator wrote the command."""
    services: list[str] = []
    """Shell commands that start throwaway back ends inside the sandbox."""
    sandbox: Literal["auto", "bubblewrap", "docker"] = "auto"
    image: str = ""
    network: bool = False
    unconfined: bool = False
    tools: list[str] = []
    """All that may be called when the target has both a network and real secrets."""
    probe: bool = False
    """Whether a remote server may be called and not only listed."""
    build: bool = False
    """Whether the prepare step may run install scripts and build from source."""
    start_timeout: float = 60
