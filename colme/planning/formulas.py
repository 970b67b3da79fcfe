"""What a random regular graph gives classes of agents, and the rounds and bytes they take."""

import bisect
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from colme.coordinator.experiment.graphs import tree_size
from colme.coordinator.experiment.job import default_depth
from colme.estimate.algorithm import Setup, Summary
from colme.estimate.paper.widths import MeanTest
from colme.estimate.registry import find_algorithm
from colme.node.core.round.messages.frames import Column, SummaryLayout
from colme.protocol import limits
from colme.protocol.arrays import ID, Floats, Ints
from colme.protocol.codec import encode
from colme.protocol.peer import Frame
from colme.settings.experiment import Settings

# The same-class neighbours that each link must lead on to, for a class to hang together.
LEAST_BRANCHING = 2
TREE_SHARE = 0.9
SAMPLED_AGENTS = 20_000


def recommended_degree(sizes: Ints, delta: float) -> int:
    agents = int(sizes.sum())
    smallest = int(sizes.min()) / agents
    degree = math.ceil(max(-math.log(delta) / smallest, LEAST_BRANCHING / smallest + 1))
    most = min(agents - 1, limits.MAX_DIRECTED_LINKS // agents // 2 * 2)
    return min(degree + agents * degree % 2, most)


def recommended_depth(sizes: Ints, degree: int) -> int:
    """Deep enough for the smallest class's agents to reach √N of their kind."""
    agents = int(sizes.sum())
    branching = int(sizes.min()) / agents * (degree - 1)
    if branching <= 1:
        return default_depth(agents, degree)
    depth = math.ceil(math.log(agents) / 2 / math.log(branching))
    return min(max(depth, 2), limits.MAX_DEPTH)


def share_alone(sizes: Ints, degree: int) -> float:
    """The expected share of agents with no neighbour of their own class."""
    agents, drawn = int(sizes.sum()), np.arange(degree)
    chances = [
        np.prod(np.maximum(agents - size - drawn, 0) / (agents - 1 - drawn)) for size in sizes
    ]
    return float(np.dot(chances, sizes) / agents)


def right_link_share(sizes: Ints) -> float:
    agents = int(sizes.sum())
    return float(np.dot(sizes, sizes - 1) / max(agents * (agents - 1), 1))


def tree_share(agents: int, degree: int, depth: int) -> float:
    """The share of agents that reach nobody twice within `depth` hops."""
    size = tree_size(degree, depth)
    if size > agents or degree <= 2:
        return float(size <= agents)
    # Past the first hop, each link followed must miss the loose ends of the agents found so far.
    found = np.arange(degree + 1, size)
    return float(np.prod(1 - (found * (degree - 2) + 1) / (agents * degree - 2 * found + 1)))


def tree_depth(agents: int, degree: int) -> int:
    depth = 1
    while depth < limits.MAX_DEPTH and tree_share(agents, degree, depth + 1) >= TREE_SHARE:
        depth += 1
    return depth


def class_sizes_by_agent(sizes: Ints) -> Ints:
    """The class sizes of evenly spaced agents."""
    places = (np.arange(SAMPLED_AGENTS) + 0.5) / SAMPLED_AGENTS * sizes.sum()
    chosen: Ints = sizes[np.searchsorted(np.cumsum(sizes), places)]
    return chosen


def pool_sizes(sizes: Ints, degree: int, depth: int) -> Floats:
    """For a sample of agents, how many agents' samples their estimates are worth.

    Each grows a branching process of its own class, `depth` hops deep.
    """
    random, class_size = np.random.default_rng(0), class_sizes_by_agent(sizes)
    chance = (class_size - 1) / max(sizes.sum() - 1, 1)
    reached = frontier = np.ones(SAMPLED_AGENTS, np.int64)
    for hop in range(depth):
        links = frontier * (max(degree - 1, 0) if hop else degree)
        frontier = np.minimum(random.binomial(links, chance), limits.MAX_DIRECTED_LINKS)
        reached = reached + frontier
    # Paths meet the same agents again: this is the worth of so many draws with replacement.
    worth: Floats = reached * (class_size / (reached + class_size - 1))
    return worth


def first_count(holds: Callable[[int], bool]) -> float:
    """The smallest number of samples from which something holds; infinite past the longest run."""
    count = 1 + bisect.bisect_left(range(1, limits.MAX_ROUNDS + 1), True, key=holds)
    return count if count <= limits.MAX_ROUNDS else math.inf


def normal_tail(z: Floats) -> Floats:
    return np.array([math.erfc(value / math.sqrt(2)) / 2 for value in z.tolist()])


def class_gaps(means: Floats, sizes: Ints) -> tuple[Floats, Floats]:
    """The distinct gaps between classes, and how many pairs of agents lie each gap apart."""
    pairs: dict[float, float] = {}
    for a, b in itertools.combinations(range(len(means)), 2):
        gap = float(np.abs(means[a] - means[b]).max())
        pairs[gap] = pairs.get(gap, 0) + float(sizes[a] * sizes[b])
    return np.array(list(pairs)), np.array(list(pairs.values()))


@dataclass(frozen=True)
class Timing:
    """Each method returns a number of samples for each agent."""

    settings: Settings
    sigma: float
    test: MeanTest
    gaps: Floats
    pairs: Floats

    def _threshold(self, count: int) -> float:
        agent = Summary(np.array([float(count)]), np.zeros((1, 1)), np.full((1, 1), self.sigma))
        row = np.zeros(1, np.int64)
        return float(self.test.threshold(agent, row, row)[0, 0])

    def links_bound(self) -> float:
        """Measured gaps are within one threshold of true ones, so at half the gap it cuts."""
        if not len(self.gaps):
            return 0
        return first_count(lambda count: self._threshold(count) <= self.gaps.min() / 2)

    def links_typical(self, left: float | Floats, over: float = 0.0) -> float:
        """Until wrong links with a gap `over` this are down to a share `left` of those at first."""
        weights = self.pairs / max(self.pairs.sum(), 1) * (self.gaps > over) / left
        if not weights.any():
            return 0

        def few_enough(count: int) -> bool:
            margin = (self.gaps - self._threshold(count)) / (self.sigma * math.sqrt(2 / count))
            return bool(np.dot(weights, normal_tail(margin)) <= 1)

        return first_count(few_enough)

    def noise_bound(self, pools: Floats, wrong: float) -> float:
        """Half of the share that may be wrong is left to chance in the graph."""
        pool = float(np.quantile(pools, wrong / 2, method="lower"))
        width = self.settings.method.epsilon / self.sigma
        return first_count(lambda count: self.test.unit_width(np.array([count * pool]))[0] <= width)

    def noise_typical(self, pools: Floats, wrong: float) -> float:
        """Until noise leaves at most this share wrong, among agents that pool rightly."""
        distinct, agents = np.unique(pools, return_counts=True)

        def few_enough(count: int) -> bool:
            z = self.settings.method.epsilon * np.sqrt(distinct * count) / self.sigma
            chance = 1 - (1 - 2 * normal_tail(z)) ** self.settings.dimensions
            return bool(np.average(chance, weights=agents) <= wrong)

        return first_count(few_enough)


# From this length on, msgpack's header for a string of bytes grows no more.
LONGEST_HEADER_FROM = 2**16
# Round numbers from 256 to 65,535 take the same three bytes.
TYPICAL_ROUND = 1000


def bytes_a_round(settings: Settings, nodes: int, live: float = 1.0) -> float:
    """What all nodes send, with agents placed at random and a share `live` of the links left.

    It comes from the same columns and encoding that nodes use.
    """
    if nodes == 1:
        return 0.0
    kind, hosted = find_algorithm(settings.method.algorithm), settings.method.agents / nodes
    nobody = Setup(settings, np.zeros(0, np.int64), np.zeros((0, settings.method.agents), bool))
    fields = (SummaryLayout(settings, quiet_rule=False).field, *kind(nobody).fields())
    columns = [Column(field) for field in fields]
    if kind.traits.topology == "everyone":
        return nodes * (nodes - 1) * _frame_bytes(columns, hosted, 0)

    # For one agent and another node: its links there at first, and the chance of a live one.
    others, degree = settings.method.agents - 1, settings.method.degree
    links_there = degree * hosted / others
    any_there = 1 - np.prod(np.maximum(1 - hosted / (others - np.arange(degree)), 0))
    sends = any_there * (1 - (1 - live) ** (links_there / any_there))
    # For one node and another: the chance of a frame, and what it holds if there is one.
    chance = 1 - (1 - sends) ** hosted
    if not chance:
        return 0.0
    senders = hosted * sends / chance
    links = hosted * links_there * live / chance * any(column.per_link for column in columns)
    return float(nodes * (nodes - 1) * chance * _frame_bytes(columns, senders, links))


def _frame_bytes(columns: list[Column], agents: float, links: float) -> float:
    sizes = [agents * ID.itemsize, links * 2 * ID.itemsize]
    sizes += [column.row_bytes * (links if column.per_link else agents) for column in columns]
    parts = [bytes(min(round(size), LONGEST_HEADER_FROM)) for size in sizes]
    frame = Frame(round=TYPICAL_ROUND, agents=parts[0], links=parts[1], columns=parts[2:])
    return len(encode(frame)) - sum(map(len, parts)) + sum(sizes)
