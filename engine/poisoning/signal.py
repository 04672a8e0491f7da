"""What the detector reports."""

from dataclasses import dataclass
from typing import Literal

Check = Literal["tool-poisoning", "tool-shadowing"]
Level = Literal["low", "medium", "high"]


@dataclass(frozen=True)
class Signal:
    """`reason` is in our own fixed words. `quote` and `where` are the target's, made visible."""

    check: Check
    kind: str
    severity: Level
    where: str
    quote: str
    reason: str
