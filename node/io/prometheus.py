"""A node's /metrics. Read-only secrets open it, so it shows no more than the coordinator knows."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args

from colme.net.exposition import Figure, figures_of_series
from colme.node.core.view import RunView, View
from colme.protocol.peer import Health


def figures_of(view: View, hosted: int, connected: bool, skipped: int) -> Iterator[Figure]:
    yield Figure("colme_node_agents", "Agents that this node hosts.", hosted or len(view.catalogue))
    yield Figure("colme_node_coordinator_up", "1 while the coordinator is connected.", connected)
    yield Figure("colme_node_received_samples_total", "Live samples taken in.", view.received)
    yield Figure("colme_node_skipped_lines_total", "Lines of input that held no sample.", skipped)
    if view.run:
        yield from _progress(view.run)
    if view.run and view.run.is_live:
        yield from _series(view.run)


def _progress(run: RunView) -> Iterator[Figure]:
    healths, (messages, sent_bytes) = Counter(run.peers.values()), run.traffic
    counts, _ = run.reported
    yield Figure("colme_node_round", "The last round completed.", run.round)
    yield Figure("colme_node_samples", "Samples in the agents' own means.", counts.sum())
    yield Figure(
        "colme_node_live_links", "Live links, summed over the agents.", run.live_degree.sum()
    )
    yield Figure(
        "colme_node_peers",
        "Neighbouring nodes, by how this one sees them.",
        {(health,): healths[health] for health in get_args(Health)},
        ("health",),
    )
    yield Figure("colme_node_sent_messages_total", "Messages sent to peers.", messages)
    yield Figure("colme_node_sent_bytes_total", "Bytes sent to peers.", sent_bytes)


def _series(run: RunView) -> Iterator[Figure]:
    _, estimates = run.reported
    series = run.assignment.series
    labels = {"agent": [one.agent for one in series]}
    if run.assignment.gateway:
        labels["metric"] = [one.metric for one in series]
    return figures_of_series("colme_agent", labels, estimates, run.reported_columns)
