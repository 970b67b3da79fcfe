"""The coordinator's /metrics."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import get_args

import numpy as np

from colme.coordinator.run.standing import NodeStatus, Status
from colme.coordinator.store.facts import RunState
from colme.coordinator.store.series import SeriesTable, State
from colme.net.exposition import MAX_LABELLED_SERIES, Figure, figures_of_series
from colme.protocol.estimate import FLAGS
from colme.protocol.peer import Health

# The others still count in the figures of the whole run.
MAX_LABELLED_NODES = 1024

# For each column of metrics.csv, the figure's name and help.
COLUMNS = {
    "wrong_estimates": ("wrong_estimates_ratio", "Share of estimates off by over epsilon."),
    "wrong_estimates_local": ("wrong_local_means_ratio", "Share of own means off by over epsilon."),
    "mse": ("squared_error", "Mean squared error of the estimates."),
    "mse_local": ("local_squared_error", "Mean squared error of the agents' own means."),
    "wrong_links": ("wrong_links_ratio", "Share of the links between classes that remain."),
    "lost_links": ("lost_links", "Links within a class that were cut."),
    "live_links": ("live_links", "Links that are not cut."),
}
GAIN = {
    "saved": "Share of the squared error that pooling has saved so far.",
    "low": "Lower end of the 99% interval of that share.",
    "high": "Upper end of the 99% interval of that share.",
}


def figures_of(status: Status) -> Iterator[Figure]:
    conditions = Counter(node.condition for node in status.nodes)
    yield Figure(
        "colme_run_state",
        "1 for the run's state.",
        {(state,): state == status.state for state in get_args(RunState)},
        ("state",),
    )
    yield Figure(
        "colme_run_nodes",
        "Nodes in each state.",
        {(state,): conditions[state] for state in (*get_args(Health), "finished")},
        ("state",),
    )
    yield Figure("colme_run_round", "The lowest round among responsive nodes.", status.round)
    if status.rounds:
        yield Figure("colme_run_last_round", "The round after which the run ends.", status.rounds)
    yield Figure("colme_run_agents", "Agents connected.", status.agents)
    yield Figure("colme_run_expected_agents", "Agents expected.", status.expected_agents)
    for column, (name, text) in COLUMNS.items():
        if (value := status.metrics.get(column)) is not None:
            yield Figure(f"colme_run_{name}", text, value)
    for name, text in GAIN.items():
        if (value := getattr(status.gain, name)) is not None:
            yield Figure(f"colme_run_gain_{name}_ratio", text, value)
    down_first = sorted(status.nodes, key=lambda node: node.state == "alive")
    yield from _node_figures(down_first[:MAX_LABELLED_NODES])


def _node_figures(nodes: list[NodeStatus]) -> Iterator[Figure]:
    def each(name: str, text: str, read: Callable[[NodeStatus], float]) -> Figure:
        values: dict[tuple[str, ...], float] = {(node.name,): read(node) for node in nodes}
        return Figure(f"colme_run_node_{name}", text, values, ("node",))

    yield each("up", "1 while a node is alive.", lambda node: node.state == "alive")
    yield each("lag_rounds", "Rounds behind the furthest node.", lambda node: node.lag)
    yield each("silent_seconds", "Time since a node was heard.", lambda node: node.silent_seconds)
    yield each("sent_messages_total", "Messages sent to peers.", lambda node: node.messages)
    yield each("sent_bytes_total", "Bytes sent to peers.", lambda node: node.bytes)


def series_figures(table: SeriesTable, now: float) -> Iterator[Figure]:
    """Those of nodes that are down are only counted."""
    states, flags = Counter(table.states), table.snapshot.flags
    present = np.flatnonzero(np.isin(table.states, ("ok", "evicted")))
    flagged = Counter(flag for row in present.tolist() for flag in flags[row])
    ages = table.ages(now)
    aged = present[~np.isnan(ages[present])]
    oldest = aged[np.argsort(-ages[aged], stable=True)[:MAX_LABELLED_SERIES]]
    labels = {"agent": table.agents, "metric": table.metrics, "node": table.nodes}
    yield Figure(
        "colme_run_series",
        "Series in each state.",
        {(state,): states[state] for state in get_args(State)},
        ("state",),
    )
    yield Figure(
        "colme_run_flagged_series",
        "Series with each flag, on nodes that are up.",
        {(flag,): flagged[flag] for flag in FLAGS},
        ("flag",),
    )
    yield from figures_of_series(
        "colme_run_series",
        {name: [column[row] for row in present.tolist()] for name, column in labels.items()},
        table.snapshot.estimates[present],
        {name: column[present] for name, column in table.snapshot.extra.items()},
    )
    yield Figure(
        "colme_run_series_age_seconds",
        "Time since the last sample, for the series that have waited longest.",
        {tuple(names[row] for names in labels.values()): ages[row] for row in oldest.tolist()},
        tuple(labels),
    )
