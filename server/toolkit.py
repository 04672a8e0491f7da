"""What the MCP tools share: their annotations, their errors and their parameters."""

import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import wraps
from typing import Annotated, Any

from fastmcp import FastMCP
from fastmcp.exceptions import ToolError
from pydantic import BeforeValidator, Field

from mcp_assay.engine.errors import AssayError
from mcp_assay.server.options import names
from mcp_assay.server.results import Result, fit

MAX_WAIT_SECONDS = 25
Handler = Callable[..., Awaitable[Result]]


def as_list(value: Any) -> Any:
    """Some hosts send a list as its JSON text, as `a, b`, or as "" for none."""
    if not isinstance(value, str):
        return [] if value is None else value
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(value), list):
            return parsed
    return names(value)


RunId = Annotated[str, Field(description="From start_audit or list_runs.")]
Cursor = Annotated[str, Field(description="The last page's next_cursor; empty for the first.")]
Names = Annotated[list[str], BeforeValidator(as_list)]


def tool(
    mcp: FastMCP,
    title: str,
    *,
    read_only: bool = False,
    destructive: bool = False,
    idempotent: bool = False,
    open_world: bool = False,
    description: str | None = None,
) -> Callable[[Handler], Handler]:
    """Registers a tool whose AssayErrors reach the caller. Other errors are masked."""

    def register(handler: Handler) -> Handler:
        @wraps(handler)
        async def explained(*args: Any, **kwargs: Any) -> Result:
            try:
                return await handler(*args, **kwargs)
            except AssayError as error:
                raise ToolError(fit(str(error), 4000), log_level=logging.DEBUG) from error

        hints = {
            "readOnlyHint": read_only,
            "destructiveHint": destructive,
            "idempotentHint": idempotent or read_only,
            "openWorldHint": open_world,
        }
        mcp.tool(explained, title=title, description=description, annotations=hints)
        return handler

    return register
