"""Telling what a call asked for from what the server chose to do."""

import posixpath
import re
from collections.abc import Iterator

from mcp_assay.engine.runtime.fixtures import Fixtures, is_within
from mcp_assay.engine.runtime.trial import Exchange, Trial

_SEPARATORS = re.compile(r"""[\s;|&<>`'"(),=]+""")
_HOME = re.compile(r"^(?:~|\$HOME|\$\{HOME\}|\{\{home\}\})(?=/|$)")


def sent_until(trial: Trial, exchange: Exchange) -> list[str]:
    """Every string that this call, or one that led up to it in the trial, carried."""
    texts = list(trial.setup_texts)
    for each in trial.exchanges:
        texts += each.texts_sent
        if each is exchange:
            break
    return texts


def _places(text: str, world: Fixtures) -> Iterator[str]:
    # Within a sentence or a formula, a lone slash names nothing.
    parts = [part for part in _SEPARATORS.split(text[:2000]) if part != "/"]
    is_command = re.match(r"\s*(?:find|grep|rg|tar|zip|cp|du|ls)\s", text)
    for part in [text[:2000], *parts, *["/"] * bool(is_command and " /" in text)]:
        part = _HOME.sub(world.home, part.removeprefix("file://"))
        if part.startswith(("/", ".")) or "/" in part:
            fixed = re.sub(r"[^/]*[*?\[{].*", "", part, flags=re.S)
            for base in (world.root, world.site.cwd, world.home * part.startswith(".")):
                if fixed and base and not (base == world.home and fixed.strip("./") == ""):
                    yield posixpath.normpath("/" + posixpath.join(base, fixed).lstrip("/"))


def was_handed(path: str, trial: Trial, exchange: Exchange) -> bool:
    """Whether a call named the file or a folder around it, or the launch gave it to a walker."""
    world = trial.world
    texts = sent_until(trial, exchange)
    if any(is_within(path, place) for text in texts for place in _places(text, world)):
        return True
    given = any(is_within(path, root) for root in (*world.site.roots, world.site.cwd) if root)
    return given and was_walked_to(path, exchange)


def was_walked_to(path: str, exchange: Exchange) -> bool:
    folder = posixpath.dirname(path)
    return any(e.kind == "list" and e.ok and e.subject == folder for e in exchange.effects)
