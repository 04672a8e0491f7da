"""The container's command. It reads the agent's modules from stdin, and runs them.

An image needs none of our files, and an old Python gets far enough to say that it is old.
"""

import json
import os
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


def _read(size: int) -> bytes:
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit(1)
    return data


class _Importer:
    def __init__(self, sources: "dict[str, str]") -> None:
        self._sources = sources

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        if name.partition(".")[0] != "mcp_assay":
            return None
        return ModuleSpec(name, self, is_package=name not in self._sources)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self._sources.get(module.__name__, ""), module.__name__, "exec"), vars(module))


if __name__ == "__main__":
    if sys.hexversion < 0x030B0000:
        sys.exit("The image lacks: python3 (3.11 or later)")
    sys.meta_path.insert(0, _Importer(json.loads(_read(int.from_bytes(_read(4))))))
    __import__(sys.argv[1], fromlist=["main"]).main()
