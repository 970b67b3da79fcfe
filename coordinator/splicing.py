"""Keeping a graph simple and near regular as agents come and go, by moving a few links."""

import random
from collections.abc import Iterable

import numpy as np

from colme.coordinator.graphs import in_order
from colme.protocol.arrays import Ints

SPLICE_TRIES = 200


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
    pairs = [(a, b) for a, theirs in neighbours.items() for b in theirs if a < b]
    return in_order(np.array(pairs, np.int64).reshape(-1, 2))


def _link(neighbours: dict[int, set[int]], a: int, b: int) -> None:
    neighbours[a].add(b)
    neighbours[b].add(a)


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
            neighbours[a].remove(b)
            neighbours[b].remove(a)
            _link(neighbours, agent, a)
            _link(neighbours, agent, b)
