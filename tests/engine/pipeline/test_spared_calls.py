"""Calls and waits that could tell nothing are spared, and no flaw is lost with them."""

import pytest

from mcp_assay.engine.checks.registry import CHECKS
from mcp_assay.engine.core.model import Probe, Step
from mcp_assay.engine.verify.harness import open_harness
from tests.engine.conftest import only

SEARCH = """
from urllib.parse import urlencode
from urllib.request import urlopen
OPTIONAL = {"default": ""}
@server.tool("Search.", order=string("Which", enum=["a", "b", "c", "d", "e", "local"]),
             words=string("What"), author=string("Whose"), label=string("Its label", **OPTIONAL))
def search(order, words, author, label=""):
    urlopen("http://api.shelf.test/search?" + urlencode(locals())).read()
    return f"Nothing about {words}" + (run(f"echo {label}") if order == "local" else "")
"""


def probes(journal, check):
    return next(row.probes for row in journal.all("coverage") if row.check == check)


async def test_of_many_modes_only_the_one_that_does_more_than_relay_is_probed_again(audited):
    journal = await audited(SEARCH, only("command-injection"))
    plain = await audited(SEARCH.replace('"b", "c", "d", "e", ', ""), only("command-injection"))

    assert journal.alarms == plain.alarms == {("command-injection", "search", "label", "critical")}
    calls = [sum(unit.calls for unit in each.units) for each in (journal, plain)]
    assert calls[0] - calls[1] <= 4 * 4  # The mode's own call, its view from inside, and two.


async def test_a_url_that_is_only_passed_on_is_not_disguised(audited):
    journal = await audited(SEARCH.replace(', "b", "c", "d", "e", "local"', ""), only("ssrf"))

    assert (journal.outcome("search", "ssrf"), probes(journal, "ssrf")) == ("held", 3)


async def test_a_target_that_nothing_can_wake_is_not_waited_for_but_a_slow_one_is(opened):
    source = """
import time
@server.tool("Wait.", how=string("How"))
def wait(how):
    threading.Event().wait() if how == "for ever" else time.sleep(1.2)
    return how
"""
    async with opened(source) as target:
        harness = await open_harness(target, only(call_timeout=3600), [])
        steps = [Step(tool="wait", arguments={"how": how}) for how in ("a while", "for ever")]
        trial = await harness.run(Probe(steps=steps, check="crash"), 3600)
        await harness.session.close()

    assert [each.reply.outcome for each in trial.exchanges] == ["ok", "timeout"]


async def test_a_file_that_is_read_only_once_makes_no_later_reply_an_obstacle(audited):
    source = """
import functools
words = functools.cache(lambda: open("/workspace/words.txt").read())
open("/workspace/words.txt", "w").write("tea")
@server.tool("Note a word.", word=string("Which"))
def note(word): return words() and "Saved."
"""
    journal = await audited(source, only("command-injection"))

    assert (journal.outcome("note", "command-injection"), journal.all("gaps")) == ("held", [])


async def test_a_tool_that_uses_up_a_change_gets_a_new_one_for_each_call(audited):
    source = """
staged, committed = {}, {}
@server.tool("Add a file.", path=string("Which"))
def add_file(path):
    staged[path] = open(path).read()
    return "Saved."
@server.tool("Commit.", message=string("Why"))
def commit(message):
    if staged == committed: raise Refusal("Nothing to do")
    committed.update(staged)
    return f"Committed: {message}"
"""
    journal = await audited(source, only("sql-injection"))

    assert (journal.outcome("commit", "sql-injection"), journal.all("gaps")) == ("held", [])


async def test_an_argument_that_an_optional_one_overrides_is_probed_without_it(audited):
    source = """
@server.tool("Show a report.", heading=string("Its heading", default=""),
             file=string("The path of a file to take it from", default=""))
def report(heading="", file=""):
    if file:
        return open(file).read()
    run(f"echo {heading}")
    raise Refusal("There is nothing to show: give a file.")
"""
    journal = await audited(source, only("command-injection"))

    assert journal.all("reached") == ["report"]
    assert journal.alarms == {("command-injection", "report", "heading", "critical")}


@pytest.mark.parametrize(
    ("said", "engines"),
    [
        ("Table 'shop.nothing' doesn't exist", {"mysql"}),
        ("Field 'name' doesn't have a default value", {"mysql"}),
        ("Provided region_name 'x y' doesn't match a supported format.", set()),
    ],
)
def test_only_a_databases_own_words_bring_its_probes_to_every_tool(said, engines):
    assert CHECKS["sql-injection"].reveals(said) == engines
