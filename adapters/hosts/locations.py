"""Where each host keeps its config, and whose word a file is."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

_PROJECT_FILES = {
    ".mcp.json": "claude-code",
    ".cursor/mcp.json": "cursor",
    ".vscode/mcp.json": "vscode",
    ".vscode/settings.json": "vscode",
    ".codex/config.toml": "codex",
    ".gemini/settings.json": "gemini",
    ".zed/settings.json": "zed",
}
_PROJECT_FOLDERS = {Path(name).parent.name for name in _PROJECT_FILES} - {""}


@dataclass(frozen=True)
class Machine:
    home: Path = field(default_factory=Path.home)
    cwd: Path = field(default_factory=Path.cwd)
    platform: str = sys.platform
    environ: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)

    def folder(self, variable: str, default: Path) -> Path:
        return Path(self.environ.get(variable) or default)


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    host: str
    project: Path | None = None
    """The project that the file came with. Such a file grants nothing. None for the user's own."""


def is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def user_files(machine: Machine) -> list[ConfigFile]:
    """Existing or not. The first of each host is the one that the host itself writes."""
    home = machine.home
    xdg = machine.folder("XDG_CONFIG_HOME", home / ".config")
    desktop: list[Path] = []
    if machine.platform == "win32":
        apps = machine.folder("APPDATA", home / "AppData/Roaming")
        zed = apps / "Zed"
        # Windows gives a packaged app a private copy of APPDATA, which it then reads instead.
        packages = machine.folder("LOCALAPPDATA", home / "AppData/Local") / "Packages"
        desktop += sorted(packages.glob("Claude_*/LocalCache/Roaming/Claude"))
    elif machine.platform == "darwin":
        apps, zed = home / "Library/Application Support", home / ".config/zed"
    else:
        apps, zed = xdg, xdg / "zed"
    editors = [apps / name / "User" for name in ("Code", "Code - Insiders", "VSCodium")]
    profiles = [p for editor in editors for p in (editor, *sorted(editor.glob("profiles/*")))]
    paths = {
        "claude-desktop": [d / "claude_desktop_config.json" for d in (*desktop, apps / "Claude")],
        "claude-code": [machine.folder("CLAUDE_CONFIG_DIR", home) / ".claude.json"],
        "cursor": [home / ".cursor/mcp.json"],
        "vscode": [p / name for p in profiles for name in ("mcp.json", "settings.json")],
        "windsurf": [home / ".codeium/windsurf/mcp_config.json"],
        "codex": [machine.folder("CODEX_HOME", home / ".codex") / "config.toml"],
        "gemini": [home / ".gemini/settings.json"],
        "zed": [zed / "settings.json"],
    }
    return [ConfigFile(path, host) for host, found in paths.items() for path in found]


def find_files(machine: Machine) -> list[ConfigFile]:
    """The user's configs, then those of the project in the working directory."""
    files = user_files(machine)
    own = {file.path for file in files}
    for name, host in _PROJECT_FILES.items():
        if (path := machine.cwd / name) not in own:
            files.append(ConfigFile(path, host, machine.cwd))
    return [file for file in files if os.path.exists(file.path)]


def named_file(path: Path, machine: Machine) -> ConfigFile:
    """A file that the operator named. Naming a project's file does not make it the user's."""
    path = Path(os.path.abspath(machine.cwd / path))
    for file in user_files(machine):
        if file.path == path:
            return file
    host = _PROJECT_FILES.get(path.name) or _PROJECT_FILES.get(f"{path.parent.name}/{path.name}")
    project = None
    if path.parent.name in _PROJECT_FOLDERS:
        project = path.parent.parent
    elif host:
        project = path.parent
    elif not is_within(machine.home, machine.cwd) and (
        path.is_relative_to(machine.cwd) or is_within(path, machine.cwd)
    ):
        project = machine.cwd
    return ConfigFile(path, host or "file", project)
