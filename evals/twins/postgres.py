"""A throwaway PostgreSQL for `--service`."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_NOBODY = 65534


def programs() -> Path:
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    found = shutil.which("initdb") or max(debian, default=None)
    if not found:
        raise FileNotFoundError("PostgreSQL is not installed; `make setup` installs it.")
    return Path(found).resolve().parent


def service_options(scratch: Path) -> list[str]:
    """Makes the data folder once, outside: under the tracer initdb takes many seconds."""
    data = scratch / "database" / "data"
    as_root = sys.platform != "win32" and os.geteuid() == 0
    with tempfile.TemporaryDirectory() as folder:
        if as_root:  # initdb refuses to run as root.
            shutil.chown(folder, _NOBODY)
        initdb = [
            str(programs() / "initdb"),
            "-N",
            "-U",
            "postgres",
            "-A",
            "trust",
            "--locale=C",
            folder,
        ]
        user = _NOBODY if as_root else None
        subprocess.run(initdb, user=user, cwd=folder, check=True, capture_output=True)
        shutil.copytree(folder, data)
    settings = "-c fsync=off -c shared_buffers=8MB -c autovacuum=off -k /tmp"
    start = [str(programs() / "pg_ctl"), "start", "-D", str(data), "-o", settings]
    # pg_ctl returns once the server takes queries, which is later than when it listens.
    return ["--mount", str(data.parent), "--service", shlex.join(start)]
