"""How many nodes each machine runs."""

import heapq
from collections.abc import Sequence

from colme.deploy.prepare import ONE_PROCESS_EACH_UP_TO, local_node_count
from colme.protocol.errors import InputError
from colme.settings import Settings


def nodes_per_host(
    settings: Settings, fixed: Sequence[int | None], cores: Sequence[int]
) -> list[int]:
    """Hosts with no `fixed` number share the rest of the nodes: one each, then by their cores."""
    counts = [count or 0 for count in fixed]
    free = [place for place, count in enumerate(fixed) if count is None]
    taken = sum(counts)
    if settings.nodes is not None:
        total = local_node_count(settings)
        if taken > total or (taken < total and not free):
            raise InputError(
                f"--nodes is {total}, but the list of hosts asks for {taken}; drop either"
            )
    elif taken > settings.agents:
        raise InputError(
            f"the list of hosts asks for {taken} nodes, and there are only {settings.agents} "
            "agents; lower its nodes, or raise --agents"
        )
    elif settings.agents <= ONE_PROCESS_EACH_UP_TO:
        total = settings.agents
    else:
        total = min(settings.agents, taken + sum(cores[place] for place in free))
    loads = [(0.0, place) for place in free]
    for _ in range(total - taken if free else 0):
        _, place = heapq.heappop(loads)
        counts[place] += 1
        heapq.heappush(loads, (counts[place] / cores[place], place))
    return counts
