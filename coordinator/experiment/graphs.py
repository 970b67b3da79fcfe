"""Graphs as arrays of edges (a, b) with a < b."""

import random
from collections import Counter
from pathlib import Path

import numpy as np

from colme.data.cells import cell_of, name_of
from colme.data.collecting import Numbering
from colme.data.edges import load_edges
from colme.protocol import limits
from colme.protocol.arrays import Bools, Ints, find, pair_keys, pairs_of
from colme.protocol.errors import InputError
from colme.settings.groups import FAMILIES, EdgeList
from colme.system.wording import some_of

NO_EDGES: Ints = np.zeros((0, 2), np.int64)
# Python's shuffle gives a seed the first release's graph, and NumPy's is ten times as fast.
RELEASED_GRAPHS_UP_TO = 100_000


def read_graph(source: Path | EdgeList, names: list[str] | None) -> tuple[list[str], Ints]:
    """The agents, which are `names` if the data gave any, and the links between them."""
    if isinstance(source, Path):
        if not (source.suffix or source.exists()):
            raise InputError(
                f"--graph: there is no file {source}, and the families are {', '.join(FAMILIES)}"
            )
        return load_edges(source, names)
    numbering = Numbering((name, number) for number, name in enumerate(names or ()))
    labels = [name_of(cell_of(label)) for label in source.agents]
    if not labels or "" in labels or len(set(labels)) < len(labels):
        raise InputError("graph: its nodes name the agents, so give each a label of its own")
    numbers = np.array([numbering.add(label, lambda: "graph") for label in labels])
    if names and (unknown := list(numbering)[len(names) :]):
        raise InputError(
            f"graph: the data has no agent {unknown[0]!r}; its agents are {some_of(names)}"
        )
    for a, b in source.links:
        if a == b:
            raise InputError(f"graph: {labels[a]!r} is linked to itself; remove that edge")
    edges = in_order(numbers[np.array(source.links, np.int64).reshape(-1, 2)])
    return list(numbering), np.unique(edges, axis=0)


def check_degree(agents: int, degree: int) -> None:
    """Refuse a degree that no connected regular graph has, and name the nearest that works."""
    least = min(2, agents - 1)
    if degree >= agents:
        problem = f"needs over {degree} agents, and there are {agents}; use --degree {agents - 1}"
    elif degree < least:
        problem = f"cannot connect {agents} agents; use --degree {least}"
    elif agents * degree % 2:
        problem = (
            f"with {agents} agents leaves one link with only one end, since agents × degree is "
            f"odd; use --degree {degree - 1} or --degree {degree + 1}, or --agents {agents + 1}"
        )
    elif agents * degree > limits.MAX_DIRECTED_LINKS:
        most = limits.MAX_DIRECTED_LINKS // agents // 2 * 2
        problem = f"is over the limit of {limits.MAX_DIRECTED_LINKS:,} links; use --degree {most}"
    else:
        return
    raise InputError(f"--degree {degree} {problem}")


def random_regular(agents: int, degree: int, seed: int) -> Ints:
    """A connected one; `check_degree` says whether there is any."""
    rng = random.Random(seed)
    if degree == 2:
        # Few graphs of degree 2 are connected: only the rings.
        ring = np.array(rng.sample(range(agents), agents))
        return in_order(np.stack((ring, np.roll(ring, 1)), axis=1))
    # Sampling gets slow near the complete graph, and there the complement is sparse.
    dense = degree > agents // 2
    while True:
        keys = _pair_ends(agents, agents - 1 - degree if dense else degree, rng)
        if keys is None:
            continue
        if dense:
            every = pair_keys(*np.triu_indices(agents, 1))
            keys = every[find(keys, every) < 0]
        if not groups_of(agents, edges := pairs_of(keys)).any():
            return edges


def _pair_ends(agents: int, degree: int, rng: random.Random) -> Ints | None:
    """The ascending keys of a regular graph's links, or None if this attempt gets stuck.

    Steger and Wormald's method, with the draws of networkx, which drew the first release's graphs:
    pair the links' ends at random, and then again those that made a loop or a second link.
    """
    keys, ends = NO_EDGES[:, 0], np.tile(np.arange(agents), degree)
    while len(ends):
        if agents <= RELEASED_GRAPHS_UP_TO:
            rng.shuffle(ends.data)  # type: ignore[arg-type]
        else:
            np.random.default_rng(rng.getrandbits(128)).shuffle(ends)
        low, high = np.minimum(ends[::2], ends[1::2]), np.maximum(ends[::2], ends[1::2])
        drawn = pair_keys(low, high)
        fits = (low != high) & (find(keys, drawn) < 0) & ~_repeats(drawn)
        keys = np.sort(np.concatenate((keys, np.sort(drawn[fits]))), kind="stable")
        left = Counter(pairs_of(drawn[~fits]).ravel().tolist())
        if left and not _can_go_on(keys, list(left)):
            return None
        ends = np.fromiter(left.elements(), np.int64)
    return keys


def _repeats(keys: Ints) -> Bools:
    """Which have stood earlier in the list. Few do."""
    ordered = np.sort(keys)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    places = np.flatnonzero(np.isin(keys >> 32, twice >> 32))
    repeats = np.zeros(len(keys), bool)
    repeats[places] = True
    repeats[places[np.unique(keys[places], return_index=True)[1]]] = False
    return repeats


def _can_go_on(keys: Ints, left: list[int]) -> bool:
    """Whether two of these agents are not yet linked. It overlooks the pairs that networkx does."""
    for low in left:
        for other in left:
            if other == low:
                break
            low, high = min(low, other), max(low, other)
            if find(keys, np.array([low << 32 | high]))[0] < 0:
                return True
    return False


def in_order(edges: Ints) -> Ints:
    a, b = edges.T
    return pairs_of(np.sort(pair_keys(np.minimum(a, b), np.maximum(a, b))))


def groups_of(agents: int, edges: Ints) -> Ints:
    """The connected group of each agent, numbered from 0 in order of first member."""
    root, (a, b) = np.arange(agents), edges.T
    while (apart := a != b).any():
        a, b = a[apart], b[apart]
        np.minimum.at(root, np.maximum(a, b), np.minimum(a, b))
        while (root != (above := root.take(root))).any():
            root = above
        a, b = root.take(a), root.take(b)
    numbers: Ints = np.cumsum(root == np.arange(agents)) - 1
    return numbers.take(root)


def tree_size(degree: int, depth: int) -> int:
    """Agents within `depth` hops of one, itself included, if there are no cycles."""
    return 1 + sum(degree * (degree - 1) ** hop for hop in range(depth))
