import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def package_cache(tmp_path_factory):
    """One cache for all test processes, and never the user's own unless they name it."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MCP_ASSAY_CACHE", os.environ.get("MCP_ASSAY_CACHE") or str(shared / "cache"))
        patch.setenv("MCP_ASSAY_HOME", str(base / "assay-home"))
        yield


@pytest.fixture(autouse=True)
def assay_home(tmp_path_factory, monkeypatch):
    """An empty store for each test, outside its tmp_path."""
    home = tmp_path_factory.mktemp("store") / "home"
    monkeypatch.setenv("MCP_ASSAY_HOME", str(home))
    return home
