"""The spare sandbox saves a start, and changes no result."""

import asyncio

import pytest

from mcp_assay.engine.core.model import AuditOptions
from mcp_assay.engine.pipeline.audit import Audit
from mcp_assay.engine.pipeline.head_start import audit_with_head_start
from mcp_assay.engine.verify.verifier import Verifier
from tests.engine.conftest import Collected

FLAWED = """
@server.tool("Count.", text=string("Text"))
def count(text): return run("echo " + text)
"""
MANY = "".join(
    f'@server.tool("Tell.", text=string("Text"))\ndef get_{n}(text): return "ok"\n'
    for n in range(8)
)
NEEDS_A_PROGRAM = 'subprocess.run(["rare-tool", "--version"])\n'


@pytest.fixture
def started(written):
    async def run(source, idle_core):
        journal, connections = Collected(), []
        async with written(source, False) as target:
            start = target.start

            async def counted(furnish):
                connections.append(await start(furnish))
                return connections[-1]

            target.start = counted
            await audit_with_head_start(target, AuditOptions(), journal, idle_core=idle_core)
            assert all(connection.closed for connection in connections)
        return journal, len(connections)

    return run


@pytest.mark.parametrize("source", [FLAWED, MANY + FLAWED], ids=["confirms", "second lane"])
async def test_the_spare_takes_the_place_of_a_later_start(started, source, monkeypatch):
    monkeypatch.setattr("mcp_assay.engine.pipeline.lanes.NEW_LANE_AFTER_SECONDS", 600)
    monkeypatch.setattr("mcp_assay.engine.runtime.reserve._IDLE_CORES", float("inf"))
    plain, starts = await started(source, idle_core=False)
    quick, starts_with_spare = await started(source, idle_core=True)
    assert quick.alarms == plain.alarms == {("command-injection", "count", "text", "critical")}
    assert starts_with_spare == starts


async def test_both_sandboxes_get_the_stand_ins_that_the_start_needs(started):
    result, _ = await started(NEEDS_A_PROGRAM + MANY + FLAWED, idle_core=True)
    assert result.alarms == {("command-injection", "count", "text", "critical")}
    assert result.all("gaps") == []
    assert "It started with stand-ins for missing programs: rare-tool." in result.all("notes")


async def test_a_batch_is_confirmed_while_the_lanes_go_on(started, monkeypatch):
    monkeypatch.setattr("mcp_assay.engine.pipeline.lanes.CONFIRM_EVERY_SECONDS", 0)
    surveyed, settle, survey = asyncio.Event(), Verifier.settle, Audit._survey

    async def held_up(*arguments):
        await surveyed.wait()
        await settle(*arguments)

    async def noted(*arguments):
        surveyed.set()
        await survey(*arguments)

    monkeypatch.setattr(Verifier, "settle", held_up)
    monkeypatch.setattr(Audit, "_survey", noted)
    result, _ = await started(MANY + FLAWED, idle_core=True)
    assert result.alarms == {("command-injection", "count", "text", "critical")}


async def test_a_failure_beside_the_lanes_ends_the_audit(started, monkeypatch):
    monkeypatch.setattr("mcp_assay.engine.pipeline.lanes.CONFIRM_EVERY_SECONDS", 0)

    async def failing(*arguments):
        raise OSError("The disk is full")

    monkeypatch.setattr(Verifier, "settle", failing)
    with pytest.raises(OSError, match="disk is full"):
        await started(MANY + FLAWED, idle_core=True)


async def test_an_unused_spare_is_closed(started):
    result, _ = await started(FLAWED.replace('run("echo " + text)', '"ok"'), idle_core=True)
    assert (result.alarms, result.all("reached")) == (set(), ["count"])
