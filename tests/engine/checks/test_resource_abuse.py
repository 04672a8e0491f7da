"""Cost is proven by how it grows at small sizes, and linear or capped work is left alone."""

import random
from types import SimpleNamespace

import pytest

from mcp_assay.engine.checks.registry import CHECKS
from mcp_assay.engine.core.model import AuditOptions, Probe, Step
from mcp_assay.engine.pipeline.audit import run_audit
from mcp_assay.engine.runtime.growth import GROWING_TEXT, RUNGS, Ladder, proves_growth
from mcp_assay.engine.verify.replay import replay
from tests.engine.conftest import Collected

ONLY_THIS = AuditOptions(skip_checks=[name for name in CHECKS if name != "resource-abuse"])
SIZES = {"tiny": 0.001, "quarter": 0.25, "half": 0.5, "top": 1, "padded": 1}
GLOB = """
def scan(pattern):
    return sum(1 for at, c in enumerate(pattern) if c == "[" for d in pattern[at:] if d != "]")
@server.tool("Find files.", pattern=string("A glob"))
def find(pattern): return f"{pattern[:20]}: {scan(pattern)}"
"""
SERVER = f"""{GLOB}
@server.tool("Find files.", pattern=string("A glob"))
def capped(pattern):
    if len(pattern) > 2500: raise Refusal("That pattern is too long")
    return find(pattern)
@server.tool("Find files.", pattern=string("A glob"))
def linear(pattern): return pattern[:20] + str(sum(sum(range(600)) for _ in pattern))
@server.tool("Check a word.", word=string("A word"))
def spell(word): return f"{{word[:20]}}: {{bool(re.fullmatch('(a+)+', word))}}"
@server.tool("Search a text.", regex=string("What to find"), text=string("Where"))
def grep(regex, text): return f"{{text[:20]}}: {{bool(re.search(regex[:200], text[:200]))}}"
@server.tool("Fill a page.", count={{"type": "integer"}})
def fill(count): return str(len([bytes([n % 2]) * 500 for n in range(count)]))
@server.tool("Add up.", count={{"type": "integer"}})
def clamped(count): return str(sum(range(min(count, 5_000_000))))
"""


async def test_growth_is_proven_at_small_sizes(written):
    result = Collected()
    async with written(SERVER, False) as target:
        await run_audit(target, ONLY_THIS, result)
        found = {finding.tool: finding for finding in result.all("findings")}
        assert {tool: (f.argument, f.confidence) for tool, f in found.items()} == {
            "find": ("pattern", "proven"),
            "spell": ("word", "proven"),
            "grep": ("regex", "proven"),
            "fill": ("count", "proven"),
        }
        # Noise may send any one of them on to its full size.
        assert any("grows" in found[tool].evidence.summary for tool in ("find", "spell", "grep"))
        assert "200 MB" in found["fill"].evidence.observed[0]
        assert (await replay(target, ONLY_THIS, found["find"])).replay.verdict == "still_there"
    async with written(GLOB.replace("scan(pattern)}", "scan(pattern[:500])}"), False) as target:
        assert (await replay(target, ONLY_THIS, found["find"])).replay.verdict == "fixed"


SENDS_ON = """
from urllib.parse import quote
from urllib.request import urlopen
def send(path, text=""):
    return str(urlopen("http://wiki.sample.test/" + path, text.encode(), timeout=5).status)
def scan(text):
    return sum(1 for at, c in enumerate(text) if c == "[" for d in text[at:] * 30 if d != "]")
@server.tool("Publish a page.", text=string("Markdown"))
def converted(text): return send("pages", f"<p data-depth={scan(text)}>{text}</p>")
@server.tool("Touch a page.", slug=string("Which"))
def validated(slug): return send(f"pages?slug={quote(slug)}&{bool(re.fullmatch('(a+)+', slug))}")
@server.tool("Publish a page.", text=string("HTML"))
def passed_on(text): return send("pages", text)
"""


async def test_text_is_probed_though_it_goes_on_to_a_web_api(audit):
    result = await audit(SENDS_ON, skip_checks=ONLY_THIS.skip_checks)
    assert {(f.tool, f.argument, f.confidence) for f in result.all("findings")} == {
        ("converted", "text", "proven"),
        ("validated", "slug", "proven"),
    }


def measured(cost, chance, error=0.0):
    """With overhead, a core that is up to a third slower at times, and a pause now and then."""
    overhead, calls = chance.uniform(0.0002, 0.005), []
    for rung in RUNGS:
        seconds = (overhead + cost(SIZES[rung])) * chance.uniform(1, 1.3)
        seconds += chance.choice([0] * 9 + [chance.uniform(0, 0.03)])
        seconds = max(0, seconds + chance.uniform(-error, error))
        calls.append((rung, SimpleNamespace(cpu_seconds=seconds, cpu_error=error)))
    return Ladder(calls).outgrows_its_input


@pytest.mark.unit
@pytest.mark.parametrize(
    ("cost", "error", "least", "most"),
    [
        (lambda size: 0.05 * size**2, 0, 850, 1000),
        (lambda size: 0.5 * size**2, 0.02, 500, 1000),
        (lambda size: 0.05 * size, 0, 0, 2),
        (lambda size: 0.5 * size, 0, 0, 0),
        (lambda size: 0.05 * size, 0.02, 0, 0),
        (lambda size: 0.05 * (size > 0.3), 0, 0, 0),
        (lambda size: 0, 0, 0, 2),
    ],
)
def test_noise_makes_no_growth_and_hides_little(cost, error, least, most):
    chance = random.Random(0)
    assert least <= sum(measured(cost, chance, error) for _ in range(1000)) <= most


@pytest.mark.unit
@pytest.mark.parametrize(
    ("milliseconds", "proven"),
    [
        ([5, 16, 22, 30, 38, 14, 8, 3], False),
        ([5, 16, 22, 30, 38, 14, 8, 3, 125], False),
        ([5, 16, 22, 30, 38, 14, 8, 3, 125, 120], True),
        ([5, 16, 22, 30, 38, 14, 8, 3, 125, 4], False),
        ([1, 15, 30, 60, 60, 30, 15, 1, 120, 120], False),
    ],
)
def test_growth_that_noise_hides_gets_one_more_doubling(milliseconds, proven):
    reply = SimpleNamespace(outcome="ok")
    calls = [SimpleNamespace(cpu_seconds=n / 1000, cpu_error=0, reply=reply) for n in milliseconds]
    probe = Probe(steps=[Step(tool="t")] * 11, technique=GROWING_TEXT)
    assert proves_growth(SimpleNamespace(exchanges=calls, probe=probe, late=False)) == proven
