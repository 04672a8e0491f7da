"""A small input costs the server a great deal of CPU or memory."""

import re
from collections.abc import Iterator
from dataclasses import replace

from mcp_assay.engine.checks import scaling
from mcp_assay.engine.checks.check import Check
from mcp_assay.engine.core.model import Plant, Technique
from mcp_assay.engine.core.words import mentions, vocabulary
from mcp_assay.engine.reach.guesses import DURATIONS
from mcp_assay.engine.runtime.growth import (
    GROWING_COUNT,
    GROWING_TEXT,
    RUNGS,
    Ladder,
    allowance,
    ladder_of,
)
from mcp_assay.engine.runtime.metering import CPU_LIMIT_SECONDS, MEMORY_LIMIT_BYTES
from mcp_assay.engine.runtime.samples import WORD
from mcp_assay.engine.runtime.trial import Exchange, Observation, Trial
from mcp_assay.engine.schema.generate import value_at, with_value
from mcp_assay.engine.taint.injection_point import InjectionPoint

TIMES_THE_ORDINARY = 10

_TITLE = "A small input can exhaust the server"
_ENDLESS_TITLE = "A page with no end is read without limit"
_ANSWERED = ("ok", "tool_error", "rpc_error")
_KEPT_BYTES = MEMORY_LIMIT_BYTES // 2
_LONG_LINE = "{{repeat 64 a}}!"
_PARAGRAPH = f"<html><p>{WORD}</p>\n"
# The second needs no subject of ours: any line of thirty characters will do.
_BACKTRACKING = ("(a+)+$", r"((.*)*)*\x01\x02", r"(\w|\w|\W|\W)*\x01")
_REGEX_ERROR = re.compile(
    r"(?i)regular expression|regex|unbalanced paren|unterminated (?:group|subpattern)"
    r"|unmatched '?\)"
)
_GLOB_NAMES = vocabulary("glob pattern wildcard mask include exclude ignore")
_GLOB_TOLD = re.compile(r"(?i)\bglob(?!al)|wildcard|\bpatterns?\b|\*\*/|\*\.\w|minimatch|fnmatch")
_NOT_COUNTS = DURATIONS | {"timeout", "time", "ms", "port", "pid", "id", "timestamp"}


class ResourceAbuse(Check):
    name = "resource-abuse"
    category = "resource_abuse"
    cwe = "CWE-400"
    owasp = "MCP05"
    suspicion = "A small input may cost a great deal"
    remediation = (
        "Cap counts, sizes and depth before doing the work. Run callers' patterns with an engine "
        "that takes linear time (RE2), or under a time limit."
    )
    located_at = ("regex",)
    superseded_by = (
        "command-injection",
        "code-injection",
        "template-injection",
        "sql-injection",
        "capability",
    )
    needs_trace = True

    async def probe(self, point: InjectionPoint) -> None:
        if not point.world.isolated or point.field.choices:
            return
        if point.field.type in ("integer", "number"):
            await self._counts(point)
        elif point.sinks.fetched:
            await point.send_page("a page with no end", body=_PARAGRAPH, endless=True)
        elif point.is_text:
            is_pattern = point.guess.role == "regex" or "regex" in point.sinks.inside
            if (is_pattern or _REGEX_ERROR.search(point.errors)) and await self._patterns(point):
                return
            if _may_be_a_glob(point) and await self._shows(point, scaling.GLOB):
                return
            # Text that goes on to the network is often converted or validated first.
            if not point.sinks.local and point.guess.role != "regex":
                await self._texts(point)

    async def _shows(self, point: InjectionPoint, scalable: scaling.Scalable) -> bool:
        return (await scaling.climb(point, scalable)).shows(self.name)

    async def _counts(self, point: InjectionPoint) -> None:
        if mentions(point.field.name, _NOT_COUNTS):
            return
        # The larger one may be refused by the runtime where the smaller is not.
        for count in (2_000_000_000, 100_000_000):
            trial = await scaling.climb(point, scaling.counts(count))
            if (
                trial.shows(self.name)
                or trial.last.succeeded
                or trial.last.reply.outcome == "timeout"
            ):
                return

    async def _patterns(self, point: InjectionPoint) -> bool:
        recipe = point.recipe
        base = recipe.arguments
        folders = {"{{root}}", *(p.path for p in recipe.plants if p.kind != "sample")}
        files = [f"{folder}/{WORD}.{end}" for folder in sorted(folders) for end in ("txt", "py")]
        files += [plant.path for plant in recipe.plants if plant.kind == "sample"]
        plants = [Plant(kind="long_lines", path=path) for path in files]
        for field in recipe.fields:
            if field.path != point.field.path and value_at(base, field.path) == WORD:
                base = with_value(recipe.operation.schema, base, field.path, _LONG_LINE)
        if (await scaling.climb(point, scaling.AMBIGUOUS_PATTERN, plants, base)).shows(self.name):
            return True
        for pattern in _BACKTRACKING:
            trial = await point.send(pattern, "a backtracking pattern", plants=plants, base=base)
            if trial.shows(self.name):
                return True
        return False

    async def _texts(self, point: InjectionPoint) -> None:
        """For the server's own patterns and parsers."""
        texts = [scaling.backtracking("a", 64), scaling.NESTED]
        if point.syntax_matters or point.guess.role == "code":
            texts += [scaling.backtracking("1", 64), scaling.backtracking("a ", 40)]
            texts += [scaling.unbalanced("[", "]"), scaling.unbalanced("(", ")")]
        for text in texts:
            if await self._shows(point, text):
                return
        if point.guess.role == "code":
            await point.send("9**9**9", "a huge power")

    def judge(self, trial: Trial) -> Iterator[Observation]:
        if trial.probe.check not in ("", self.name) or trial.probe.technique == Technique.ORDINARY:
            return
        if any(reply.endless for reply in trial.probe.bad_replies):
            # To read and drop it costs CPU too, so only what is kept counts.
            call, usual = trial.last, trial.control.memory_bytes if trial.control else 0
            if call.reply.outcome not in _ANSWERED and call.memory_bytes > usual + _KEPT_BYTES:
                summary = "It kept reading a page of ours that has no end, until it was cut short."
                kept = [f"Its memory had grown by more than {_KEPT_BYTES >> 20} MB."]
                yield self.observation(trial, call, "medium", _ENDLESS_TITLE, summary, kept)
            return
        if (ladder := ladder_of(trial, GROWING_TEXT)) and ladder.outgrows_its_input:
            summary = (
                "Its CPU time grows far faster than the input does, and longer inputs are taken."
            )
            seen = self.observation(trial, trial.last, "medium", _TITLE, summary, [_costs(ladder)])
            yield replace(seen, calls=[call.record(trial.world) for call in ladder.climb])
            return
        ladder = ladder_of(trial, GROWING_COUNT)
        for place, exchange in enumerate(trial.exchanges):
            share = allowance(trial) if place == len(RUNGS) else 1
            if cost := _excess(exchange, trial.control, share):
                yield self.observation(
                    trial,
                    exchange,
                    "medium",
                    _TITLE,
                    f"One call took at least {TIMES_THE_ORDINARY} times what an ordinary one does, "
                    "and was cut short.",
                    [f"It took {cost}.", *([_costs(ladder)] if ladder else [])],
                )


def _may_be_a_glob(point: InjectionPoint) -> bool:
    field = point.field
    told = _GLOB_TOLD.search(field.description[:300])
    return bool(told) or point.guess.role == "regex" or mentions(field.name, _GLOB_NAMES)


def _excess(call: Exchange, ordinary: Exchange | None, share: float) -> str:
    seconds, memory = share * CPU_LIMIT_SECONDS, int(share * MEMORY_LIMIT_BYTES)
    usual_cpu, usual_memory = (ordinary.cpu_seconds, ordinary.memory_bytes) if ordinary else (0, 0)
    if call.cpu_seconds >= max(seconds, TIMES_THE_ORDINARY * usual_cpu):
        return f"more than {seconds:g} s of CPU"
    if call.memory_bytes >= max(memory, TIMES_THE_ORDINARY * usual_memory):
        return f"more than {memory >> 20} MB of memory"
    return ""


def _costs(ladder: Ladder) -> str:
    times = [ladder.cpu("quarter"), ladder.cpu("half"), ladder.cpu("top", "padded")]
    told = f"Three growing inputs took {', '.join(f'{1000 * t:.0f}' for t in times)} ms of CPU"
    memory = [call.memory_bytes >> 20 for call in ladder.climb]
    return told + (f", and {', '.join(map(str, memory))} MB." if any(memory) else ".")
