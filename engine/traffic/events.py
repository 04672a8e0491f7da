"""The vocabulary of the log."""

from typing import Any

FORMAT = 1
DENIED = "rbac_denied"
RUG_PULL = "rug_pull"
POISONING = "poisoning_suspect"
FLAGS = (DENIED, RUG_PULL, POISONING)
CONTENT_FIELDS = ("arguments", "params", "result", "error", "raw", "alerts")
"""The fields that can be large, and can hold secrets."""

Event = dict[str, Any]
