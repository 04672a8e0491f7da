import pytest

from mcp_assay.evals.drive import alarms, audit_by_cli
from mcp_assay.evals.twins.catalog import TWINS


@pytest.mark.parametrize("twin", TWINS, ids=lambda twin: twin.name)
def test_an_audit_proves_the_twins_flaws_and_no_others(twin, tmp_path):
    report = audit_by_cli(twin.command(tmp_path), tmp_path)

    assert report.status == "completed", report.gaps
    assert sorted(report.reached) == sorted(report.tools), report.unreached
    found = [(one.check, one.tool, one.argument, one.confidence) for one in alarms(report)]
    assert sorted(found) == sorted((*flaw, "proven") for flaw in twin.expected)
