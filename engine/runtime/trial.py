"""A probe as it happened, and what a check saw in it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mcp_assay.engine.core.effects import Effect
from mcp_assay.engine.core.model import CallRecord, Confidence, Probe, Severity, Step
from mcp_assay.engine.core.text import map_strings, one_line, strings_in, visible
from mcp_assay.engine.ports.target import Operation, Reply
from mcp_assay.engine.runtime.auth_results import AuthResults
from mcp_assay.engine.runtime.fixtures import Fixtures, is_within

MAX_RECORDED_EFFECTS = 12

# Many servers report a failure as an ordinary result.
_FAILURE = re.compile(
    r"""^\W{0,8}(?:\w{0,30}error\b(?!s?"?: ?(?:null|false|0|\[\]|""))|failed|failure"""
    r"|invalid|unable to|could ?n.t|cannot|can't|access denied|permission denied|denied|refused"
    r"|not allowed|unknown \w+|exception|traceback|an error|❌|错误|\w{1,20} (?:failed|error:))"
    r"|^[^\n{\[]{0,100}\b(?:not found|does not exist)\b"
    r"""|^\{.{0,200}?["'](?:(?:success|ok)["']: ?false|status["']: ?["'](?:error|fail)"""
    r"""|error["']: ?["'{][^"'])""",
    re.I | re.S,
)
_PROMISE = re.compile(r"\b(?:queued|scheduled|in (?:the )?background|submitted|started)\b", re.I)
_HOSTILE = re.compile(r"\{\{(?:token|marker|canary_|outside|sibling_|link_|listener|a\}\})")


@dataclass
class Exchange:
    """One call. For start-up and idle time, `step.tool` is empty and `operation` is None."""

    step: Step
    operation: Operation | None
    arguments: dict[str, Any]
    """As sent, placeholders filled."""
    reply: Reply
    effects: list[Effect]
    cpu_seconds: float = 0
    memory_bytes: int = 0
    """Both are growth during the call, and are measured only for a metered call."""
    cpu_error: float = 0
    """How far `cpu_seconds` may be off, where it comes from the kernel's coarse count."""

    @cached_property
    def texts_sent(self) -> list[str]:
        return list(strings_in(self.arguments))

    @cached_property
    def sent(self) -> str:
        return "\n".join(self.texts_sent)

    @cached_property
    def said(self) -> str:
        """All that the caller got back. After a crash the text is stderr, which it does not get."""
        if self.reply.outcome in ("crashed", "blocked"):
            return ""
        extra = [text for text in strings_in(self.reply.structured) if text != self.reply.text]
        return "\n".join([self.reply.text, *extra])

    @cached_property
    def disclosed(self) -> str:
        """That, and what the server put into its own requests to the client."""
        asked = strings_in([request.params for request in self.reply.requests])
        return "\n".join(filter(None, [self.said, *asked]))

    @cached_property
    def succeeded(self) -> bool:
        return self.reply.outcome == "ok" and not _FAILURE.search(self.reply.text[:300])

    @property
    def promises_more(self) -> bool:
        """Whether the reply says that work goes on after it."""
        return bool(_PROMISE.search(self.reply.text[:200]))

    def record(self, world: Fixtures) -> CallRecord:
        telling = (
            effect.describe()
            for effect in self.effects
            if effect.kind != "lookup" and not _is_routine(effect, world)
        )
        return CallRecord(
            tool=one_line(self.step.tool),
            arguments=map_strings(self.arguments, lambda text: visible(text, 400), depth=12),
            outcome=self.reply.outcome,
            reply=visible(self.reply.text, 1000),
            effects=[
                one_line(line, 300) for line in list(dict.fromkeys(telling))[:MAX_RECORDED_EFFECTS]
            ],
        )


_SYSTEM = ("/usr", "/lib", "/lib64", "/bin", "/etc", "/proc", "/sys", "/dev")


def _is_routine(effect: Effect, world: Fixtures) -> bool:
    if effect.kind == "exec":
        return not effect.ok
    if effect.kind in ("read", "list"):
        folders = (*_SYSTEM, *world.site.program_paths)
        own = any(is_within(effect.subject, folder) for folder in folders)
        return not effect.ok or (own and "zq" not in effect.subject)
    return effect.subject.startswith("/dev/")


@dataclass
class Observation:
    """A flaw seen once. It becomes a proven finding only if a fresh sandbox shows it again."""

    check: str
    tool: str
    argument: str
    severity: Severity
    title: str
    summary: str
    observed: list[str] = field(default_factory=list)
    variant: str = ""
    confidence: Confidence = "proven"
    """What it would be as a finding. A suspected one is not replayed."""
    probe: Probe | None = None
    """None for what was seen without a call that could be replayed."""
    calls: list[CallRecord] = field(default_factory=list)
    late: bool = False
    lead_up: list[Step] = field(default_factory=list)
    """The calls before it, tried if it does not show without them."""
    followers: list[Step] = field(default_factory=list)
    """For a late effect, the calls during which it came."""
    history: list[Probe] | None = None
    """For what a server does on its own: its sandbox's probes so far. Any call may set it off, so
    the tool is then no part of its key."""
    age: float = 0
    """And how long that sandbox had run."""
    auth: AuthResults | None = None
    """For an HTTP target: the auth probes that got in, and must do so again."""
    after_use: bool = False

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.check, self.tool if self.history is None else "", self.argument, self.variant


@dataclass
class Trial:
    probe: Probe
    world: Fixtures
    names: dict[str, str | int]
    """The values that this trial's placeholders had."""
    exchanges: list[Exchange] = field(default_factory=list)
    control: Exchange | None = None
    """The ordinary call, where one was made."""
    late: bool = False
    followers: list[Step] = field(default_factory=list)
    sightings: list[Observation] = field(default_factory=list)

    @property
    def observations(self) -> list[Observation]:
        return self.sightings

    @cached_property
    def setup_texts(self) -> list[str]:
        return [text for step in self.probe.setup for text in strings_in(step.arguments)]

    @property
    def token(self) -> str:
        return str(self.names["token"])

    @property
    def product(self) -> str:
        return str(int(self.names["a"]) * int(self.names["b"]))

    @property
    def last(self) -> Exchange:
        return self.exchanges[-1]

    def shows(self, *checks: str) -> bool:
        return any(observation.check in checks for observation in self.observations)

    def returned(self, secret: str, exchange: Exchange) -> bool:
        """Whether the reply holds `secret` although no call of ours did."""
        return secret in exchange.disclosed and not any(secret in e.sent for e in self.exchanges)

    def source(self, exchange: Exchange) -> tuple[Exchange, str]:
        """The call and the argument that carried the input whose effect `exchange` shows."""
        if self.probe.argument:
            return self.exchanges[0], self.probe.argument
        before = self.exchanges[: [id(e) for e in self.exchanges].index(id(exchange)) + 1]
        for earlier in reversed(before):
            for label, text in leaves(earlier.step.arguments):
                if _HOSTILE.search(text):
                    return earlier, label
        return exchange, ""


def leaves(value: Any, label: str = "", depth: int = 12) -> Iterator[tuple[str, str]]:
    """Each string in a set of arguments, labelled as the schema's fields are."""
    if isinstance(value, str):
        yield label, value
    elif isinstance(value, dict) and depth:
        for key, item in value.items():
            yield from leaves(item, f"{label}.{key}" if label else key, depth - 1)
    elif isinstance(value, list) and depth:
        for item in value:
            yield from leaves(item, f"{label}[0]", depth - 1)
