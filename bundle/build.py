"""Builds the .mcpb bundle: our source, and a uv project from which the host installs it."""

import json
import sys
import tomllib
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SOURCE = "source"
_LEFT_OUT = {"__pycache__", "node_modules"}


def manifest(project: dict[str, Any]) -> dict[str, Any]:
    arguments = ["run", "--directory", "${__dirname}", "main.py", "${user_config.allowed_paths}"]
    return {
        "manifest_version": "0.4",
        "name": project["name"],
        "version": project["version"],
        "description": project["description"],
        "author": {"name": f"The {project['name']} project"},
        "license": project["license"],
        "server": {
            "type": "uv",
            "entry_point": "main.py",
            "mcp_config": {"command": "uv", "args": arguments},
        },
        "tools_generated": True,
        "compatibility": {
            "platforms": ["darwin", "linux", "win32"],
            "runtimes": {"python": project["requires-python"]},
        },
        "user_config": {
            "allowed_paths": {
                "type": "directory",
                "title": "Folders with servers to audit",
                "description": "Local servers under these folders may be audited."
                " Packages and the servers in your host configs need none.",
                "multiple": True,
                "required": False,
                "default": [],
            }
        },
    }


def uv_project(project: dict[str, Any]) -> str:
    """Holds the dependencies to the releases that the tests ran with."""
    lines = map(str.strip, (ROOT / ".ci/requirements.txt").read_text().splitlines())
    pins = [line for line in lines if line[:1].isalnum()]
    return f"""\
[project]
name = "{project["name"]}-bundle"
version = "{project["version"]}"
requires-python = "{project["requires-python"]}"
dependencies = ["{project["name"]}"]

[tool.uv]
constraint-dependencies = {json.dumps(pins, indent=4)}

[tool.uv.sources]
{project["name"]} = {{ path = "{SOURCE}" }}
"""


def source_files(folders: list[str]) -> Iterator[Path]:
    yield from (ROOT / name for name in ("pyproject.toml", "README.md", "LICENSE"))
    for folder in folders:
        for path in sorted((ROOT / folder).rglob("*")):
            parts = path.relative_to(ROOT).parts
            if path.is_file() and not any(p in _LEFT_OUT or p.startswith(".") for p in parts):
                yield path


def build(folder: Path) -> Path:
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project = settings["project"]
    files = {
        "manifest.json": json.dumps(manifest(project), indent=2).encode(),
        "pyproject.toml": uv_project(project).encode(),
        "main.py": (ROOT / "bundle/main.py").read_bytes(),
    }
    for path in source_files(list(settings["tool"]["setuptools"]["package-dir"].values())):
        files[f"{SOURCE}/{path.relative_to(ROOT).as_posix()}"] = path.read_bytes()
    folder.mkdir(parents=True, exist_ok=True)
    bundle = folder / f"{project['name']}-{project['version']}.mcpb"
    with zipfile.ZipFile(bundle, "w") as archive:
        for name, data in files.items():
            entry = zipfile.ZipInfo(name)  # Undated, so that one commit gives the same bytes.
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return bundle


if __name__ == "__main__":
    print(build(Path(sys.argv[1])))
