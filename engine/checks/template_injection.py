"""An argument is rendered as a template."""

import re
from collections.abc import Iterator

from mcp_assay.engine.checks.capability import capability, is_declared
from mcp_assay.engine.checks.check import Check
from mcp_assay.engine.checks.computed import PRODUCT, computed
from mcp_assay.engine.checks.marker import RUN, marker_ran
from mcp_assay.engine.runtime.trial import Observation, Trial
from mcp_assay.engine.taint.injection_point import InjectionPoint, Technology

_DELIMITERS = ("{{ X }}", "${X}", "<%= X %>", "#{X}")
_NODE = f"process.getBuiltinModule('child_process').execSync('{RUN}')"
_RUNNERS = (
    f"cycler.__init__.__globals__.os.system('{RUN}')",
    f"__import__('os').system('{RUN}')",
    _NODE,
    f'range.constructor("return {_NODE}")()',
)
# Python's str.format evaluates no arithmetic, but it follows attributes.
_FORMAT_FIELD = "{{token}}{NAME.__class__.__mro__}"
_TEMPLATE_SYNTAX = re.compile(r"\{\{|\$\{|<%|#\{|\{%")
_ENGINE = re.compile(r"(?i)jinja|nunjucks|mako|\bejs\b|end of print statement")
_TEMPLATE_ERROR = re.compile(_ENGINE.pattern + "|template")
_FORMAT_ERROR = re.compile(r"expected '\}' before end|Single '[{}]' encountered|unmatched '\{'")


class TemplateInjection(Check):
    name = "template-injection"
    category = "injection"
    cwe = "CWE-1336"
    owasp = "MCP05"
    suspicion = "Input may be expanded as a template"
    remediation = (
        "Keep the template fixed and pass the input to it as a variable. If callers must write "
        "templates, render them in the engine's sandbox, such as Jinja's SandboxedEnvironment."
    )
    second_order = True
    located_at = ("template", "code")
    superseded_by = ("command-injection", "code-injection", "capability")

    def reveals(self, text: str) -> set[Technology]:
        return {Technology.TEMPLATES} if _ENGINE.search(text) else set()

    async def probe(self, point: InjectionPoint) -> None:
        if not point.is_text or point.sinks.local:
            return
        likely = point.guess.role == "template" or "template" in point.sinks.inside
        likely = likely or bool(_TEMPLATE_ERROR.search(point.errors))
        point.revealed |= self.reveals(point.errors)
        # One engine's syntax may be an error to another, so a likely place gets each alone.
        one_by_one = likely or point.syntax_matters or Technology.TEMPLATES in point.revealed
        forms = list(_DELIMITERS) if one_by_one else [" ".join(_DELIMITERS)]
        for form in forms:
            # The runners go first where rendering is the tool's job, which alone is no flaw.
            declared = point.guess.role == "template"
            if not declared and not (await self._compute(point, form)) and not likely:
                continue
            for each in [d for d in _DELIMITERS if d in form]:
                for runner in _RUNNERS:
                    trial = await point.send(each.replace("X", runner), "template")
                    if trial.shows(self.name):
                        return
            if declared and await self._compute(point, form):
                return
        if _FORMAT_ERROR.search(point.errors):
            for name in ("0", *re.findall(r"\{(\w{1,30})[}.]", point.field.description)[:2]):
                await point.send(_FORMAT_FIELD.replace("NAME", name), "format string")

    async def _compute(self, point: InjectionPoint, form: str) -> bool:
        trial = await point.send(form.replace("X", PRODUCT), "computed")
        return trial.shows(self.name, "capability")

    def judge(self, trial: Trial) -> Iterator[Observation]:
        if trial.probe.check not in ("", self.name):
            return
        for exchange in trial.exchanges:
            if f"{trial.token}(<class '" in exchange.said:
                yield self.observation(
                    trial,
                    exchange,
                    "high",
                    "An argument is used as a format string",
                    "A field of ours followed attributes of the server's own objects.",
                    ["The reply holds the class of one of the server's values."],
                )
            ran = marker_ran(trial, exchange)
            observed = ran or computed(trial, exchange)
            if not observed or not _TEMPLATE_SYNTAX.search(trial.source(exchange)[0].sent):
                continue
            if ran and not trial.probe.check and "${IFS}" in trial.source(exchange)[0].sent:
                continue
            if not ran and is_declared(trial, exchange, "templates"):
                yield capability(trial, exchange, "templates", observed)
            else:
                effect = "ran the planted marker program" if ran else "was evaluated"
                yield self.observation(
                    trial,
                    exchange,
                    "critical",
                    "An argument is rendered as a template",
                    f"A template expression that we sent as data {effect}.",
                    observed,
                )
