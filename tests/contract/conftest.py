import pytest

from mcp_assay.adapters.sandbox.choose import choose_sandbox
from mcp_assay.engine.request import TargetRequest


@pytest.fixture(params=["bubblewrap"])
async def sandbox(request):
    """Each back end. They all pass the tests that take this fixture."""
    return await choose_sandbox(TargetRequest(cwd="/", sandbox=request.param), print)
