"""Mending the graph as agents come and go, with no link between two dial-only nodes."""

import random
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from colme.coordinator.experiment.graphs import in_order
from colme.coordinator.experiment.job import Job
from colme.coordinator.run.member import Member
from colme.protocol.arrays import Ints, both_ways, find
from colme.protocol.errors import RefusedError

SPLICE_TRIES = 200
MANY_AGENTS = 256

LISTENS = -1
"""In place of a dial-only node's number."""


def splice_metrics(
    edges: Ints, agents: Ints, metrics: Ints, degree: int, rng: random.Random
) -> Ints:
    """A graph for each metric on exactly the ascending `agents`. Unchanged ones cost nothing."""
    if len(agents) < MANY_AGENTS and not metrics.any():
        return splice(edges, agents.tolist(), degree, rng)
    ends = find(agents, edges.ravel()).reshape(-1, 2)
    is_whole = (ends >= 0).all(axis=1)
    bereft = ends[~is_whole].ravel()
    shrunk = set(metrics[bereft[bereft >= 0]].tolist())
    edges, ends = edges[is_whole], ends[is_whole]
    is_new = np.bincount(ends.ravel(), minlength=len(agents)) == 0
    grown = set(metrics[is_new & (np.bincount(metrics)[metrics] > 1)].tolist())
    edge_metrics = metrics[ends[:, 0]]
    parts = [edges[~np.isin(edge_metrics, list(shrunk | grown))]]
    for metric in sorted(shrunk | grown):
        own, members = edges[edge_metrics == metric], metrics == metric
        linked = np.count_nonzero(members & ~is_new)
        if metric in shrunk or linked < max(MANY_AGENTS, 4 * degree) or degree < 2:
            parts.append(splice(own, agents[members].tolist(), degree, rng))
        else:
            parts.append(_grown(own, agents[members & is_new].tolist(), degree // 2, rng))
    return in_order(np.concatenate(parts))


def _grown(edges: Ints, newcomers: list[int], splits: int, rng: random.Random) -> Ints:
    """`_cut_in` on the edge list itself, so that the cost is that of the newcomers."""
    size = len(edges)
    edges = np.concatenate((edges, np.zeros((splits * len(newcomers), 2), np.int64)))
    for agent in newcomers:
        taken = {agent}
        for _ in range(SPLICE_TRIES * splits):
            a, b = edges[place := rng.randrange(size)].tolist()
            if a not in taken and b not in taken:
                edges[place], edges[size], size = (a, agent), (b, agent), size + 1
                taken |= {a, b}
                if len(taken) > 2 * splits:
                    break
    return edges[:size]


def splice(edges: Ints, agents: Iterable[int], degree: int, rng: random.Random) -> Ints:
    """The graph on exactly `agents`: others are taken out, and free slots filled."""
    neighbours: dict[int, set[int]] = {agent: set() for agent in agents}
    for a, b in edges.tolist():
        if a in neighbours and b in neighbours:
            _link(neighbours, a, b)
    linked = [agent for agent, theirs in neighbours.items() if theirs]
    short = [agent for agent, theirs in neighbours.items() if len(theirs) < degree]
    rng.shuffle(short)
    # Agents that lost a neighbour pair up first; newcomers then enter one by one.
    short.sort(key=lambda agent: not neighbours[agent])
    hungry: list[int] = []
    for agent in short:
        mine, is_new = neighbours[agent], not neighbours[agent]
        for other in hungry:
            if len(mine) < degree and other not in mine:
                _link(neighbours, agent, other)
        if is_new:
            _cut_in(neighbours, agent, linked, degree, rng)
            linked.append(agent)
        hungry = [other for other in (*hungry, agent) if len(neighbours[other]) < degree]
    for agent in hungry:
        _cut_in(neighbours, agent, linked, degree, rng)
    _join_parts(neighbours, rng)
    pairs = [(a, b) for a, theirs in neighbours.items() for b in theirs if a < b]
    return in_order(np.array(pairs, np.int64).reshape(-1, 2))


def _link(neighbours: dict[int, set[int]], a: int, b: int) -> None:
    neighbours[a].add(b)
    neighbours[b].add(a)


def _unlink(neighbours: dict[int, set[int]], a: int, b: int) -> None:
    neighbours[a].remove(b)
    neighbours[b].remove(a)


def _join_parts(neighbours: dict[int, set[int]], rng: random.Random) -> None:
    """Several leaving at once can split a thin graph. Crossing a link of each part mends it."""
    linked = {agent for agent, theirs in neighbours.items() if theirs}
    for _ in range(SPLICE_TRIES if linked else 0):
        reached: set[int] = set()
        rim = {min(linked)}
        while rim:
            reached |= rim
            rim = set().union(*(neighbours[agent] for agent in rim)) - reached
        if len(reached) == len(linked):
            return
        a, c = rng.choice(sorted(reached)), rng.choice(sorted(linked - reached))
        b, d = rng.choice(sorted(neighbours[a])), rng.choice(sorted(neighbours[c]))
        _unlink(neighbours, a, b)
        _unlink(neighbours, c, d)
        _link(neighbours, a, c)
        _link(neighbours, b, d)


def _cut_in(
    neighbours: dict[int, set[int]], agent: int, linked: list[int], degree: int, rng: random.Random
) -> None:
    """Turn random links a–b into a–agent–b, which changes nobody else's degree."""
    mine = neighbours[agent]
    for _ in range(SPLICE_TRIES * degree):
        if len(mine) > degree - 2 or len(linked) <= len(mine) + 1:
            return
        a = rng.choice(linked)
        if a != agent and a not in mine and (others := sorted(neighbours[a] - mine - {agent})):
            b = rng.choice(others)
            _unlink(neighbours, a, b)
            _link(neighbours, agent, a)
            _link(neighbours, agent, b)


def check_reachable(
    job: Job, members: list[Member], edges: Ints, agents: Ints, hidden_on: Ints
) -> bool:
    """Whether an experiment's graph can stay as it is. Raises RefusedError if no other would do.

    `hidden_on` has the node of each of the ascending `agents`, or LISTENS.
    """
    dial_only = [member.record.node for member in members if member.is_dial_only]
    if len(dial_only) < 2:
        return True
    if job.traits.topology != "everyone":
        nodes = hidden_on[find(agents, edges.ravel())].reshape(-1, 2)
        impossible = nodes[(nodes != LISTENS).all(axis=1) & (nodes[:, 0] != nodes[:, 1])]
        if not len(impossible):
            return True
        if len(dial_only) == len(members):
            raise RefusedError("no node of this run listens; start one without --dial-only")
        if not (job.settings.population.graph or job.settings.links.oracle):
            return False
        dial_only = impossible[0].tolist()
    raise RefusedError(
        f"this run must link {members[dial_only[0]].name} to {members[dial_only[1]].name}, and "
        "neither listens; start one of them without --dial-only"
    )


def splice_reachable(
    edges: Ints, agents: Ints, metrics: Ints, hidden_on: Ints, degree: int, rng: random.Random
) -> Ints:
    """A graph on the nodes that listen and one within each other node, and links between them."""
    listens = hidden_on == LISTENS
    if listens.all():
        return splice_metrics(edges, agents, metrics, degree, rng)
    parts = []
    for node in np.unique(hidden_on).tolist():
        inside = hidden_on == node
        own = edges[~np.isin(edges, agents[~inside]).any(axis=1)]
        parts.append(splice_metrics(own, agents[inside], metrics[inside], degree, rng))

    links = both_ways(edges)
    had: dict[int, list[int]] = {}
    outward = np.isin(links[:, 0], agents[~listens]) & np.isin(links[:, 1], agents[listens])
    for agent, listener in links[outward].tolist():
        had.setdefault(agent, []).append(listener)
    for metric in np.unique(metrics[~listens]).tolist():
        listeners = agents[listens & (metrics == metric)].tolist()
        dialers: list[int] = []
        for node in np.unique(hidden_on[~listens & (metrics == metric)]).tolist():
            # A large node must not bury a few listeners in links.
            dialers += agents[(hidden_on == node) & (metrics == metric)][: len(listeners)].tolist()
        parts.append(_attached(dialers, listeners, had, min(degree, len(listeners)), rng))
    return in_order(np.concatenate(parts))


def _attached(
    dialers: list[int],
    listeners: list[int],
    had: Mapping[int, list[int]],
    degree: int,
    rng: random.Random,
) -> Ints:
    """Old links stay, and a new one goes to the less busy of two listeners drawn at random."""
    chosen = {agent: set(had.get(agent, [])[:degree]) for agent in dialers}
    load = Counter(listener for theirs in chosen.values() for listener in theirs)
    for theirs in chosen.values():
        while len(theirs) < degree:
            if free := [one for one in rng.choices(listeners, k=2) if one not in theirs]:
                theirs.add(listener := min(free, key=load.__getitem__))
                load[listener] += 1
    pairs = [sorted((agent, listener)) for agent, theirs in chosen.items() for listener in theirs]
    return np.array(pairs, np.int64).reshape(-1, 2)
