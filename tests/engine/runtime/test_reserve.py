"""A sandbox that was booted ahead saves a wait, and is used only where it is as good as new."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from mcp_assay.engine.core.model import Needs, Probe, Step, Technique
from mcp_assay.engine.ports.sandbox import Seed
from mcp_assay.engine.runtime.context import AuditContext
from mcp_assay.engine.runtime.reserve import Reserve
from mcp_assay.engine.runtime.session import Session
from tests.engine.conftest import only

GREETS = """
@server.tool("Greet.", name=string("Whom"))
def greet(name): return f"Hello, {name}"
"""
GREETING = Probe(steps=[Step(tool="greet", arguments={"name": "you"})])


async def until(condition):
    while not condition():
        await asyncio.sleep(0.02)


@pytest.fixture
def rested(opened):
    @asynccontextmanager
    async def opening(source):
        """A session, and the spare that it may take, which has waited for a while."""
        async with opened(source) as target:
            spare = Session(subject := AuditContext(target, only()))
            subject.operations = {op.name: op for op in (await spare.catalog()).operations}
            await spare.close()
            spare.start_soon()
            await spare.boot.begin()
            reserve = Reserve(subject, [spare])
            session = reserve.new_session()
            try:
                yield session, spare.boot, reserve
            finally:
                await session.close()
                await reserve.close()

    return opening


async def test_it_is_taken_and_replaced_while_a_core_is_idle(rested, monkeypatch):
    idle, looks = 0, []

    async def idle_cores(seconds):
        looks.append(await asyncio.sleep(0.01))
        return idle

    monkeypatch.setattr("mcp_assay.engine.runtime.reserve.idle_cores", idle_cores)
    async with rested(GREETS) as (session, spare, reserve):
        reserve.keep_filled()
        trial = await session.run(GREETING)
        assert (trial.world, trial.last.said) == (spare.world, "Hello, you")
        looks.clear()
        await until(lambda: len(looks) > 2)
        assert reserve.take(False) is None

        idle = 1
        await until(lambda: reserve.is_ready)


async def test_one_that_lacks_what_was_learned_since_is_not_taken(rested):
    async with rested(GREETS) as (session, spare, _):
        session.subject.needs |= Needs(stand_ins=["rare-tool"])

        assert (await session.run(GREETING)).world is not spare.world


async def test_a_remedy_gets_a_process_that_has_only_just_started(rested):
    async with rested(GREETS) as (session, spare, _):
        await session.restart()

        assert (await session.run(GREETING)).world is not spare.world


async def test_a_server_that_ends_when_left_alone_has_not_crashed(rested):
    source = f"""
idle = threading.Timer(3, os._exit, [0])
idle.start()
{GREETS.replace("return", "return idle.cancel() or")}"""
    async with rested(source) as (session, spare, _):
        connection = await spare.begin()
        while (await connection.usage()).waits:
            await asyncio.sleep(0.05)

        assert (await session.run(GREETING)).last.said == "Hello, you"


async def test_what_it_does_while_it_waits_is_no_part_of_its_start(rested):
    source = f"""
import time
open("/tmp/early", "w")
def later():
    while not os.path.exists("/tmp/go"): time.sleep(0.05)
    open("/tmp/late", "w")
threading.Thread(target=later).start()
{GREETS}"""
    async with rested(source) as (session, spare, _):
        connection = await spare.begin()
        threads = len((await connection.usage()).waits)
        await connection.plant([Seed("/tmp/go")])
        while len((await connection.usage()).waits) >= threads:
            await asyncio.sleep(0.05)
        await session.connection()

        assert {
            effect.subject: trial.probe.technique
            for trial in session.take_unjudged()
            for effect in trial.last.effects
            if effect.kind == "write" and effect.subject in ("/tmp/early", "/tmp/late")
        } == {"/tmp/early": Technique.START, "/tmp/late": Technique.IDLE}
