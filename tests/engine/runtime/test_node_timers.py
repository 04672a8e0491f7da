"""Node's own timers do not pass for work that is still to come, and a script's do."""

import asyncio
import shutil
from contextlib import asynccontextmanager

from mcp_assay.adapters.target.open import open_target
from mcp_assay.engine.core.effects import NO_TIMER
from mcp_assay.engine.core.model import Probe, Step
from mcp_assay.engine.runtime.late_work import HOUSEKEEPING_SECONDS
from mcp_assay.engine.targets.request import TargetRequest
from mcp_assay.engine.verify.harness import open_harness
from mcp_assay.evals.twins.catalog import HERE
from tests.engine.conftest import only

SOURCE = """
import { Server, string } from "./kit.mjs";
const server = new Server("s");
const kept = Array.from({ length: 2e6 }, (_, n) => ({ n }));
server.tool("get_page", "Read.", { delay: string("Milliseconds") }, async ({ delay }) => {
  if (delay) setTimeout(() => kept.pop(), Number(delay));
  return await (await fetch("https://api.shelf.test/page")).text();
});
server.run();
"""


@asynccontextmanager
async def after_a_request(folder, delay):
    shutil.copy(HERE / "node" / "kit.mjs", folder)
    (folder / "s.mjs").write_text(SOURCE)
    request = TargetRequest(command=["node", "s.mjs"], cwd=str(folder))
    async with open_target(request, folder / "cache", print) as target:
        harness = await open_harness(target, only(), [])
        try:
            step = Step(tool="get_page", arguments={"delay": delay})
            assert (await harness.run(Probe(steps=[step]))).last.succeeded
            (connection := await harness.session.connection()).hang_up()
            yield connection
        finally:
            await harness.session.close()


async def timers(connection):
    """Once the ticks of its HTTP client, which hide later timers, have stopped."""
    while True:
        waits = [left for _, left in (await connection.usage()).waits if left != NO_TIMER]
        if all(left > 0.5 for left in waits):
            return [left for left in waits if left < HOUSEKEEPING_SECONDS]
        await asyncio.sleep(0.05)


async def test_a_server_that_has_made_a_request_is_left_with_no_timer(tmp_path):
    async with after_a_request(tmp_path, "") as connection:
        assert await timers(connection) == []


async def test_a_timer_of_its_own_still_shows(tmp_path):
    async with after_a_request(tmp_path, "100000") as connection:
        assert [left > 50 for left in await timers(connection)] == [True]
