"""What keeps a finished audit from being complete."""

from mcp_assay.engine.ports.store import Run, Tally


def closing_gaps(run: Run, tally: Tally) -> list[str]:
    """The gaps that show only once all units are in."""
    options, gaps = run.spec.options, []
    if run.done < run.total and not tally.gaps:
        gaps.append(f"Only {run.done} of {run.total} planned units of work ran.")
    if options.dry_run:
        return gaps
    reached = len(set(tally.reached).intersection(tally.tools))
    if not reached:
        gaps.append("No tool was reached, so none was really tested.")
    elif reached * 100 < options.min_reach * len(tally.tools):
        gaps.append(
            f"{reached} of {len(tally.tools)} tools were reached,"
            f" under the {options.min_reach:g}% asked for."
        )
    return gaps
