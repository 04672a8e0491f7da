"""The detector's entry points."""

from collections.abc import Collection, Sequence
from typing import Any

from mcp_assay.engine.poisoning.signal import Signal

__all__ = ["Signal", "look_alike_names", "scan_definition", "scan_instructions", "scan_reply"]


def scan_definition(definition: dict[str, Any], siblings: Collection[str] = ()) -> list[Signal]:
    return []


def scan_instructions(text: str, siblings: Collection[str] = ()) -> list[Signal]:
    return []


def scan_reply(text: str, siblings: Collection[str] = ()) -> list[Signal]:
    return []


def look_alike_names(names: Sequence[str]) -> list[tuple[str, Signal]]:
    return []
