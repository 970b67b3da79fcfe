"""A table with several metrics has a graph for each, so that no link joins two of them."""

from collections.abc import Sequence

import numpy as np

from colme.coordinator.experiment import graphs
from colme.coordinator.experiment.families import draw_family, family_degree
from colme.protocol.arrays import Ints
from colme.protocol.errors import InputError
from colme.protocol.series import Series
from colme.settings import Experiment
from colme.settings.graph import family_of


def graph_of_metrics(series: Sequence[Series], experiment: Experiment, degree: int) -> Ints:
    """A metric with few agents gets the highest degree that it can have."""
    rows_of: dict[str, dict[str, int]] = {}
    for row, (agent, metric) in enumerate(series):
        rows_of.setdefault(metric, {})[agent] = row
    family, parts = family_of(experiment.graph), [graphs.NO_EDGES]
    if experiment.graph and not family:
        agents = list(dict.fromkeys(agent for agent, _ in series))
        _, edges = graphs.read_graph(experiment.graph, agents)
        for rows in rows_of.values():
            ends = np.array([rows.get(agent, -1) for agent in agents])[edges]
            parts.append(ends[(ends >= 0).all(axis=1)])
        return graphs.in_order(np.concatenate(parts))
    for metric, rows in rows_of.items():
        if (size := len(rows)) < 2:
            continue
        try:
            if family:
                own = family_degree(family, size, experiment.degree, degree)
                edges = draw_family(family, size, own, experiment.seed)
            else:
                own = min(degree, size - 1)
                graphs.check_degree(size, own := own - size * own % 2)
                edges = graphs.random_regular(size, own, experiment.seed)
        except InputError as error:
            raise InputError(f"the metric {metric!r}: {error}") from None
        parts.append(np.array(list(rows.values()))[edges])
    return graphs.in_order(np.concatenate(parts))
