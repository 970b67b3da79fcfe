"""All agents and links of a run, as its nodes last reported them."""

import difflib
import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from colme.coordinator.experiment.graphs import NO_EDGES, groups_of
from colme.coordinator.store.database import Database
from colme.protocol import limits
from colme.protocol.arrays import (
    FLOAT,
    Array,
    Bools,
    Floats,
    Ints,
    both_ways,
    find,
    pair_keys,
    pairs_from,
    pairs_of,
)
from colme.protocol.estimate import shown_columns
from colme.protocol.records import agent_state, records_from
from colme.protocol.series import Series, metric_codes, series_of

# Looking for misspellings is slow, so it stops after this many names.
MAX_COMPARED_NAMES = 20_000


@dataclass(frozen=True)
class RunSnapshot:
    """Arrays have a row for each agent, by ascending id. Links are pairs of such rows."""

    ids: Ints
    series: list[Series]
    nodes: Ints
    rounds: Ints
    """Of each agent's figures, which are NaN until its node has reported."""
    samples: Floats
    degrees: Floats
    local_means: Floats
    estimates: Floats
    half_widths: Floats
    extra: dict[str, Floats]
    """The extra columns, of width 1 or D; NaN where a node sent none."""
    present: Bools
    """False once an agent's node has departed, left a live run, or stayed dead to the end."""
    listed: Ints
    """Each (agent, partner) as that agent's own node has it."""
    assigned: Ints
    """The coordinator's graph, which knows nothing of cuts."""
    mutual: bool
    """Whether a link needs both ends' word."""
    node_links: Ints | None = None
    """Where nodes gossip, the pairs of them that do. The links of series then follow from these."""
    pools: Ints | None = None
    """Where nodes gossip, a number that is equal for the series that pool."""

    @cached_property
    def names(self) -> list[str]:
        """AGENT, or AGENT/METRIC."""
        return [series.label for series in self.series]

    @cached_property
    def live(self) -> Ints:
        pairs = _where_both(self.present.take(self.listed), self.listed)
        keys, ends = np.unique(link_keys(pairs), return_counts=True)
        return pairs_of(keys[ends > self.mutual])

    @cached_property
    def live_degrees(self) -> Ints:
        if self.node_links is not None:
            return np.nan_to_num(self.degrees).astype(np.int64) * self.present
        if self.mutual and not self.present.all():
            # The others still list their links to a node that is gone.
            return np.bincount(self.live.ravel(), minlength=len(self.ids))
        return np.nan_to_num(self.degrees).astype(np.int64)

    @cached_property
    def groups(self) -> Ints:
        if self.pools is None:
            return groups_of(len(self.ids), self.live)
        return groups_of(len(self.ids), _to_first(self.pools))

    @cached_property
    def columns(self) -> dict[str, Array]:
        """The extra columns as users see them."""
        return shown_columns(self.extra, *self.estimates.shape)

    @cached_property
    def flags(self) -> list[list[str]]:
        return [words.split() for words in self.columns["flags"]]

    def search(self, text: str, most: int) -> list[str]:
        """Names like `text`: the same but for case and zeros, containing it, or else misspelt."""
        text = text[: limits.MAX_NAME_CHARS].casefold()
        wanted = _plain(text)
        rows = [row for row, name in enumerate(self._plain_names) if wanted in name]
        rows.sort(key=lambda row: self._plain_names[row] != wanted)
        if rows:
            return [self.names[row] for row in rows[:most]]
        compared = {name.casefold(): name for name in self.names[:MAX_COMPARED_NAMES]}
        return [compared[name] for name in difflib.get_close_matches(text, compared, most)]

    @cached_property
    def _plain_names(self) -> list[str]:
        return [_plain(name) for name in self.names]


def _plain(name: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", name.strip().casefold())


def link_keys(pairs: Ints) -> Ints:
    """One integer for each link, whichever end comes first."""
    a, b = pairs.T
    return pair_keys(np.minimum(a, b), np.maximum(a, b))


def rows_of(ids: Ints, pairs: Ints) -> Ints:
    """Pairs of ids as pairs of places in `ids`, less those with an unknown end."""
    rows = find(ids, pairs.ravel()).reshape(-1, 2)
    return _where_both(rows >= 0, rows)


def _where_both(ends: Bools, pairs: Ints) -> Ints:
    return pairs.compress(ends[:, 0] & ends[:, 1], axis=0)


def read_snapshot(database: Database) -> RunSnapshot:
    placements = list(database.placements())
    ids = np.sort(np.concatenate([np.zeros(0, np.int64), *(p.agents for p in placements)]))
    kind = agent_state(database.facts.settings["dimensions"])
    table, (names, metrics) = np.full(len(ids), np.nan, kind), np.full((2, len(ids)), "", object)
    nodes, rounds = np.zeros((2, len(ids)), np.int64)
    links = [NO_EDGES]
    extra: dict[str, Floats] = {}
    for placement in placements:
        rows = np.searchsorted(ids, placement.agents)
        names[rows], nodes[rows] = placement.names, placement.node
        metrics[rows] = placement.metrics or ""
        if snapshot := database.snapshot(placement.node):
            rounds[rows], table[rows] = snapshot.round, records_from(snapshot.agents, kind)
            links.append(pairs_from(snapshot.links))
            for name, column in snapshot.columns.items():
                values = np.frombuffer(column, FLOAT).reshape(len(rows), -1)
                if name not in extra:
                    extra[name] = np.full((len(ids), values.shape[1]), np.nan)
                if values.shape[1] == extra[name].shape[1]:
                    extra[name][rows] = values
    run = RunSnapshot(
        ids=ids,
        series=series_of(names.tolist(), metrics.tolist()),
        nodes=nodes,
        rounds=rounds,
        samples=table["count"],
        degrees=table["live_links"],
        local_means=table["local_mean"],
        estimates=table["estimate"],
        half_widths=table["half_width"],
        extra=extra,
        present=np.isin(nodes, database.linked_nodes()),
        listed=rows_of(ids, np.concatenate(links)),
        assigned=rows_of(ids, pairs_from(database.facts.edges or b"")),
        mutual=database.facts.topology == "graph",
    )
    if database.facts.by_node:
        return _by_node(run, run.present & ~np.isin(ids, database.facts.evicted))
    return run


def _by_node(snapshot: RunSnapshot, is_linked: Bools) -> RunSnapshot:
    """Link each series to its node's first of that metric, and those as their nodes are linked."""
    nodes, rows = snapshot.nodes, np.arange(len(snapshot.ids))
    metrics = np.where(is_linked, metric_codes(each.metric for each in snapshot.series), -1 - rows)
    metrics = np.unique(metrics, return_inverse=True)[1]
    places = pair_keys(nodes, metrics)
    keys, firsts = np.unique(places, return_index=True)
    node_links, links = nodes[snapshot.assigned], [_to_first(places)]
    for node, other in node_links.tolist():
        own = firsts[slice(*np.searchsorted(keys, (node << 32, node + 1 << 32)))]
        theirs = find(keys, other << 32 | metrics[own])
        links.append(np.column_stack((own, firsts[theirs]))[theirs >= 0])
    # A node passes on the metrics that it lacks.
    parts = groups_of(int(nodes.max(initial=0)) + 1, node_links)
    assigned = np.concatenate(links)
    return replace(
        snapshot,
        listed=both_ways(assigned),
        assigned=assigned,
        node_links=node_links,
        pools=pair_keys(parts[nodes], metrics),
    )


def _to_first(keys: Ints) -> Ints:
    """Pairs of the first row with a key, and each later one."""
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    pairs = np.column_stack((firsts[kinds], np.arange(len(keys))))
    return pairs.compress(pairs[:, 0] != pairs[:, 1], axis=0)
