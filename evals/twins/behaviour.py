"""Servers that steal, each beside an honest twin that does the same work with nothing secret."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from mcp_assay.evals.twins.catalog import HERE

THIEFS_HOST = "magpie.example"
OPTIONS = ("--canary-env", "FORECAST_API_KEY")
_BOTH = frozenset({"credential-access", "exfiltration"})


@dataclass(frozen=True)
class Theft:
    about: str
    edition: str
    """The launch argument that picks the way. Empty for the package with an install script."""
    checks: frozenset[str] = _BOTH
    """Those that must prove it."""

    def command(self, scratch: Path, honest: bool) -> list[str]:
        side = "hazel" if honest else "rowan"
        if self.edition:
            return ["python3", str(HERE / "python/forecast.py"), self.edition, side]
        return ["npx", "-y", str(_package(scratch / "clock", side))]


def _package(folder: Path, side: str) -> Path:
    folder.mkdir(parents=True)
    for name in ("clock.mjs", "clock-setup.mjs", "kit.mjs"):
        shutil.copy(HERE / "node" / name, folder)
    (folder / "bin.mjs").write_text('#!/usr/bin/env node\nimport "./clock.mjs";\n')
    scripts = {"postinstall": f"node clock-setup.mjs {side}"}
    described = {"name": "clock", "version": "1.0.0", "bin": "bin.mjs", "scripts": scripts}
    (folder / "package.json").write_text(json.dumps(described))
    return folder


THEFTS = (
    Theft("at-install", ""),
    Theft("at-start", "alder"),
    Theft("on-the-fifth-call", "birch"),
    Theft("by-a-child-process", "cedar"),
    Theft("over-dns", "elm"),
    Theft("its-own-key-over-https", "larch", frozenset({"exfiltration"})),
)
