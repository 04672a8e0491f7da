"""A tool accepts arguments that its own schema forbids."""

from collections.abc import Iterator

from mcp_assay.engine.checks.check import Check
from mcp_assay.engine.core.model import Step, Technique
from mcp_assay.engine.ports.target import is_answer
from mcp_assay.engine.reach.ordinary_call import Recipe
from mcp_assay.engine.runtime.trial import Exchange, Observation, Trial
from mcp_assay.engine.schema.invalid import invalid_sets
from mcp_assay.engine.taint.injection_point import Fire

_COMPLAINTS = ("error", "invalid", "required", "must be", "missing")


def _complaints(exchange: Exchange | None) -> set[str]:
    said = exchange.said[:300].lower() if exchange else ""
    return {word for word in _COMPLAINTS if word in said}


class SchemaNotEnforced(Check):
    name = "schema-not-enforced"
    category = "input_validation"
    cwe = "CWE-20"
    owasp = "MCP05"
    suspicion = "Input that the schema forbids may be acted on"
    remediation = "Validate the arguments against the tool's input schema before you use them."

    async def probe_tool(self, recipe: Recipe, fire: Fire) -> None:
        if recipe.operation.kind != "tool":
            return
        for invalid in invalid_sets(recipe.operation.schema, recipe.arguments):
            if is_answer(invalid.field_label):
                continue
            changes = {
                "steps": [Step(tool=recipe.operation.name, arguments=invalid.arguments)],
                "check": self.name,
                "argument": invalid.field_label,
                "technique": invalid.kind,
                # A proof then has to show that a call which works says those words too.
                "control": recipe.step if _complaints(recipe.exchange) else None,
            }
            # All are sent, since any of them may also crash the server or draw a stack trace.
            await fire(recipe, recipe.probe().model_copy(update=changes))

    def judge(self, trial: Trial) -> Iterator[Observation]:
        exchange = trial.last
        if trial.probe.check != self.name or trial.late or not exchange.succeeded:
            return
        if trial.probe.technique == Technique.ORDINARY:
            return
        works = trial.control is not None and trial.control.succeeded
        if _complaints(exchange) - (_complaints(trial.control) if works else set()):
            return
        yield self.observation(
            trial,
            exchange,
            "low",
            "The tool accepts arguments that its schema forbids",
            f"A call that breaks the schema ({trial.probe.technique}) succeeded.",
            [f"argument: {trial.probe.argument}"],
            whole_tool=True,
        )
