"""Modes of a tool that only pass its texts on to a web API, as its ordinary call does.

Two calls with every text filled tell that, in place of three calls for each text in each mode.
"""

from collections.abc import Callable
from dataclasses import replace

from mcp_assay.engine.core.model import Technique
from mcp_assay.engine.reach.ordinary_call import Recipe
from mcp_assay.engine.runtime.fixtures import TOKEN as ANY_TOKEN
from mcp_assay.engine.runtime.trial import Exchange
from mcp_assay.engine.schema.fields import Field
from mcp_assay.engine.taint.injection_point import BROKEN_SYNTAX, TOKEN, Fire, InjectionPoint
from mcp_assay.engine.taint.sinks import Sinks

_WORTH_IT_FROM = 2
_Route = tuple[bool, frozenset[tuple[str, str]]]


class Relays:
    def __init__(self, fire: Fire, point: Callable[[Recipe, Field], InjectionPoint]) -> None:
        self._fire = fire
        self._point = point
        self._texts: dict[Field, bool] = {}
        """Those that took a token in the ordinary call, each with whether it keeps its shape."""
        self._usual: list[list[_Route] | None] = []

    def note(self, point: InjectionPoint) -> None:
        self._texts[point.field] = point.keeps_shape

    async def does_the_same(self, variant: Recipe, ordinary: Recipe) -> bool:
        effects = variant.exchange.effects if variant.exchange else ()
        if len(self._texts) < _WORTH_IT_FROM or not any(e.kind == "http" for e in effects):
            return False
        self._usual = self._usual or [await self._routes(ordinary)]
        return self._usual[0] is not None and await self._routes(variant) == self._usual[0]

    async def _routes(self, recipe: Recipe) -> list[_Route] | None:
        """None if a plain token fails, or if a text gets to a file or a program."""
        routes: list[_Route] = []
        for payload in (TOKEN, BROKEN_SYNTAX):
            filled = recipe
            for field, keeps_shape in self._texts.items():
                point = replace(self._point(filled, field), keeps_shape=keeps_shape)
                filled = replace(filled, arguments=point.step_with(point.shaped(payload)).arguments)
            probe = filled.probe().model_copy(update={"technique": Technique.TOKEN})
            trial = await self._fire(recipe, probe)
            sinks = Sinks()
            sinks.add(trial.token, trial.last.effects, trial.world)
            if sinks.local or not (routes or trial.last.succeeded):
                return None
            routes.append(_route(trial.last))
        return routes


def _route(exchange: Exchange) -> _Route:
    requests = frozenset(
        (ANY_TOKEN.sub("", effect.subject), ANY_TOKEN.sub("", effect.asked.partition("?")[0]))
        for effect in exchange.effects
        if effect.kind == "http"
    )
    return exchange.succeeded, requests
