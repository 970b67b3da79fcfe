"""What a live node tells a coordinator that may not know it, and what it says on going over."""

from colme.node.core.series.provisional import NO_RUN
from colme.protocol.control import Assignment, Holdings, SeriesList
from colme.settings import Settings
from colme.settings.changes import changes_between, in_words


def holdings_of(
    assignment: Assignment | None, has_pending: bool, is_gateway: bool
) -> Holdings | None:
    """None for a node of an experiment, which belongs to its run."""
    if is_gateway and not assignment:
        return Holdings(dimensions=None, ids=b"", series=SeriesList.of([]))
    if not (assignment and (settings := Settings.from_wire(assignment.settings)).live):
        return None
    return Holdings(
        dimensions=settings.dimensions if assignment.agents or has_pending else None,
        model=settings.model_digest,
        ids=assignment.agents,
        series=SeriesList.of(assignment.series if assignment.gateway else []),
    )


def adoption_in_words(before: Assignment, after: Assignment) -> str:
    kept = f"keeping the samples of {len(before.names):,} series"
    if before.run == NO_RUN:
        return f"reached the coordinator, {kept}" if before.names else "reached the coordinator"
    if before.run == after.run:
        return f"following a restored coordinator, {kept}"
    changes = changes_between(
        Settings.from_wire(before.settings), Settings.from_wire(after.settings)
    )
    if changes:
        return f"adopting the coordinator's new settings, {kept}: {in_words(changes)}"
    return f"following a new coordinator, {kept}"
