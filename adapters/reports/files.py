"""Writing a report without ever leaving half of one."""

import os
from contextlib import suppress
from pathlib import Path

from mcp_assay.engine.errors import AssayError
from mcp_assay.engine.text import one_line


def _replace(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".mcp-assay-{os.urandom(6).hex()}")
    try:
        draft.write_bytes(data)
        with suppress(FileNotFoundError):
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_report(path: Path, text: str, run_id: str) -> None:
    data = text.encode(errors="backslashreplace")
    try:
        path = path.expanduser()
        if path.is_symlink() or (path.exists() and not path.is_file()):
            path.write_bytes(data)  # A pipe, a device or a link is written to, not replaced.
        else:
            _replace(path, data)
    except OSError as error:
        raise AssayError(
            f"The report could not be written to {one_line(str(path))}: {error.strerror}.",
            f"Free some space or name another file. Run {run_id} is still in the store.",
        ) from error
